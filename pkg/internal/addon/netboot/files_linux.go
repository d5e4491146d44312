package netboot

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/bundle"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/slots"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const loadersDir = "/usr/share/nodeinit/netboot"

// sourceFor returns the address of the node whose system newcomers get. A worker could slip in one that passes the full token on.
func (s *server) sourceFor(arch string) (string, error) {
	self := s.plane.Self.Get()
	if self.Arch == arch {
		return s.address.String(), nil
	}
	nodes := s.term.NodeStatuses(s.term.Registry())
	i := slices.IndexFunc(nodes, func(n wire.PeerStatus) bool {
		return n.Arch == arch && n.Full && n.Live() && n.Version == self.Version && n.Fitness.Role.MayVote()
	})
	if i < 0 {
		return "", fmt.Errorf("it cannot boot, since no %s node with the full token runs %s: install the first one with `nodeinit flash --installer`", arch, self.Version)
	}
	return nodes[i].Address.String(), nil
}

func (s *server) read(ctx context.Context, arch, name string) ([]byte, error) {
	response, err := s.fetch(ctx, arch, name, "")
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	return io.ReadAll(response.Body)
}

func (s *server) fetch(ctx context.Context, arch, name, span string) (*http.Response, error) {
	source, err := s.sourceFor(arch)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, rpc.URL(source, wire.RouteBootFile+url.PathEscape(name)), nil)
	if err != nil {
		return nil, err
	}
	if span != "" {
		request.Header.Set("Range", span)
	}
	response, err := s.plane.Client.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if peer, err := s.plane.Keys.Identify(*response.TLS); err != nil || !peer.Full || response.StatusCode >= http.StatusMultipleChoices {
		_ = response.Body.Close()
		return nil, fmt.Errorf("%s does not give %s: %s", source, name, response.Status)
	}
	return response, nil
}

// relay passes on a range too, which GRUB asks for when it seeks.
func (s *server) relay(w http.ResponseWriter, request *http.Request, arch, name string) {
	response, err := s.fetch(request.Context(), arch, name, request.Header.Get("Range"))
	if err != nil {
		http.NotFound(w, request)
		return
	}
	defer response.Body.Close()
	for _, header := range []string{"Content-Length", "Content-Range"} {
		w.Header()[header] = response.Header[header]
	}
	w.WriteHeader(response.StatusCode)
	_, _ = io.Copy(w, response.Body) // The client sees that it is short.
}

// serveOwnFile gives a boot loader, or a part of the running slot.
func serveOwnFile(w http.ResponseWriter, request *http.Request) {
	name := request.PathValue("name")
	serve := func(content *io.SectionReader) error {
		http.ServeContent(w, request, "", time.Time{}, content)
		return nil
	}
	disk, err := slots.Open(slots.Dir)
	switch {
	case err != nil:
	case name == "boot-a":
		err = disk.ReadPart(bundle.Boot, serve)
	case name == "root-a":
		err = disk.ReadPart(bundle.Root, serve)
	case name == "label":
		var label bundle.Label
		if label, err = disk.Label(disk.Running); err == nil {
			http.ServeContent(w, request, "", time.Time{}, bytes.NewReader(label.Text))
		}
	case name == "vmlinuz" || name == "initrd" || name == "args":
		var path string
		if path, err = extract(request.Context(), disk, name); err == nil {
			http.ServeFile(w, request, path)
		}
	default:
		http.ServeFileFS(w, request, os.DirFS(loadersDir), name)
	}
	if err != nil {
		rpc.Refuse(w, err)
	}
}

var extracting sync.Mutex

// extract copies a file out of the boot partition, once in each boot.
func extract(ctx context.Context, disk slots.Disk, name string) (string, error) {
	extracting.Lock()
	defer extracting.Unlock()
	path := filepath.Join("/run/nodeinit-netboot", name)
	if _, err := os.Stat(path); err == nil {
		return path, nil
	}
	// debugfs does not fail for a file that it cannot read.
	content, err := exec.CommandContext(ctx, "debugfs", "-R", "cat "+name, filepath.Join(slots.Dir, disk.Running.Partitions()[bundle.Boot])).Output()
	if err != nil || len(content) == 0 {
		return "", fmt.Errorf("cannot read %s from the boot partition", name)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	return path, state.WriteFile(path, content, 0o600)
}
