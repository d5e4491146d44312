//go:build linux

// Package ingresstest has what the ingress suite and the benchmark share.
package ingresstest

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/nodeinit/nodeinit/test/labtest"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

// Built returns the path of something that test/ingress/build.sh has made.
func Built(t testing.TB, name string) string {
	return filepath.Join(labtest.Need(t, "NODEINIT_INGRESS"), name)
}

// ImportProgram makes an image that runs a program, and imports it under some names.
func ImportProgram(t testing.TB, c *labtest.Cluster, path string, names ...string) {
	program, err := os.ReadFile(path)
	labtest.Must(t, err)
	var layer bytes.Buffer
	writer := tar.NewWriter(&layer)
	labtest.Must(t, writer.WriteHeader(&tar.Header{Name: "program", Mode: 0o755, Size: int64(len(program))}))
	_, err = writer.Write(program)
	labtest.Must(t, errors.Join(err, writer.Close()))
	image, err := mutate.Config(registrytest.Image(t, "linux/amd64", layer.Bytes()), v1.Config{Entrypoint: []string{"/program"}})
	labtest.Must(t, err)
	for _, text := range names {
		tag, err := name.NewTag(text)
		labtest.Must(t, err)
		labtest.Must(t, tarball.WriteToFile(filepath.Join(c.Lab.SeedDir(), "program.tar"), tag, image))
		c.Nodeinit("image", "import", "program.tar")
	}
}

// StartApp runs the program app on each node, as the Service photos.
func StartApp(t testing.TB, c *labtest.Cluster) {
	ImportProgram(t, c, Built(t, "app"), "example.net/app:1")
	c.Apply(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: photos, namespace: default}, spec: {selector: {matchLabels: {app: photos}},
		template: {metadata: {labels: {app: photos}}, spec: {terminationGracePeriodSeconds: 0,
			containers: [{name: main, image: "example.net/app:1", readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}}]}}}}`)
	c.Apply(`{apiVersion: v1, kind: Service, metadata: {name: photos, namespace: default}, spec: {selector: {app: photos}, ports: [{port: 80, targetPort: 8080}]}}`)
	c.WaitKubectl(fmt.Sprint(len(c.Nodes())), "get", "daemonset", "photos", "-o", "jsonpath={.status.numberReady}")
}
