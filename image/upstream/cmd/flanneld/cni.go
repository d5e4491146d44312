package main

import (
	_ "embed"
	"os"
	"path/filepath"
	"strings"
	"text/template"

	"github.com/flannel-io/flannel/pkg/ip"
)

//go:embed conflist.tmpl
var conflist string

// writeCNIConfig tells containerd how to attach pods, which makes the node Ready.
func writeCNIConfig(path string, clusterRange, nodeRange ip.IP4Net, mtu int) error {
	var text strings.Builder
	err := template.Must(template.New("").Parse(conflist)).Execute(&text, struct {
		ClusterRange, NodeRange ip.IP4Net
		MTU                     int
	}{clusterRange, nodeRange, mtu})
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// containerd watches the folder, and must not see half a file.
	if err := os.WriteFile(path+".new", []byte(text.String()), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}
