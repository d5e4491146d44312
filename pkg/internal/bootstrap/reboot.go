package bootstrap

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
	"github.com/nodeinit/nodeinit/pkg/internal/state"
	"github.com/nodeinit/nodeinit/pkg/internal/units"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

// BootID returns a text that is new at each boot. The kernel's own is shared by containers.
func BootID() (string, error) {
	file := state.File[string]{Path: filepath.Join(units.RunDir, "boot.json"), Format: 1}
	id, found, err := file.Load()
	if found {
		return id, err
	}
	id = strings.ToLower(rand.Text()[:16])
	return id, file.Save(id)
}

// Rebooter carries out `node reboot`. The order names a boot, so it is followed once.
type Rebooter struct {
	Units      *units.Manager
	Boot       string
	Assignment *watch.Value[peer.Assignment]
}

// Run waits for the order.
func (r *Rebooter) Run(ctx context.Context) error {
	if _, err := r.Assignment.Await(ctx, func(a peer.Assignment) bool { return a.EndBoot == r.Boot }); err != nil {
		return err
	}
	return r.Units.Reboot(ctx)
}

// workloadDirs hold images, pods and their logs.
var workloadDirs = []string{cluster.VolumesDir, "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods", "/var/log/containers"}

// resetOrder holds the boot in which `node reset` came.
func (h Home) resetOrder() state.File[string] {
	return state.File[string]{Path: filepath.Join(string(h), "reset.json"), Format: 1}
}

// Reset reboots into FinishReset. Until then pods have volumes mounted, and a wipe would reach into them.
func (h Home) Reset(ctx context.Context, manager *units.Manager, boot string) error {
	if err := h.resetOrder().Save(boot); err != nil {
		return err
	}
	return manager.Reboot(ctx)
}

// FinishReset wipes the node if that was ordered. It keeps the seed and the backups.
func (h Home) FinishReset(boot string) error {
	orderedIn, ordered, err := h.resetOrder().Load()
	if !ordered {
		return err
	}
	if orderedIn == boot {
		return peer.ErrReset
	}
	slog.Info("wiping this node, as the operator ordered")
	former, _ := filepath.Glob(h.NodeDir() + "*") // The pattern is sound.
	for _, dir := range append(former, workloadDirs...) {
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
	}
	return os.Remove(h.resetOrder().Path)
}
