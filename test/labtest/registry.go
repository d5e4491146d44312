//go:build linux

package labtest

import (
	"bytes"
	"context"
	"fmt"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/registrytest"
)

// Busybox returns the layer of a machine's toolbox, from which to make images that run there.
func (c *Cluster) Busybox(machine string) []byte {
	c.t.Helper()
	var archive bytes.Buffer
	c.do(func(ctx context.Context) error {
		status, err := c.Lab.Exec(ctx, machine, lab.Command{Args: []string{"cat", "/usr/share/nodeinit/images/toolbox.tar"}, Stdout: &archive})
		if err == nil && status != 0 {
			err = fmt.Errorf("reading the toolbox ended with %d", status)
		}
		return err
	})
	return registrytest.LargestFile(c.t, archive.Bytes())
}

// Push stores an image in a registry, as soon as that answers.
func (c *Cluster) Push(server *registrytest.Server, tag string, image remote.Taggable) {
	c.t.Helper()
	c.eventually("the registry takes "+tag, func(ctx context.Context) error { return server.Push(ctx, tag, image) })
}
