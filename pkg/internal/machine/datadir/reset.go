package datadir

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// WorkloadDirs hold volumes, images, pods and their logs.
var WorkloadDirs = []string{cluster.VolumesDir, cluster.PoolFile, "/var/lib/containerd", "/var/lib/kubelet", "/var/log/pods", "/var/log/containers"}

// resetOrder holds the boot in which `node reset` came.
func (h Home) resetOrder() state.File[string] {
	return state.File[string]{Path: filepath.Join(string(h), "reset.json"), Format: 1}
}

// volumesIn names the volumes that a wipe would take. Those of deleted claims do not count.
func volumesIn(dir string) (names []string, _ error) {
	folders, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, folder := range folders {
		// Only the leader knows whether a mirrored volume has another copy.
		if !strings.HasPrefix(folder.Name(), ".") && !strings.HasPrefix(folder.Name(), cluster.MirrorPrefix) {
			names = append(names, folder.Name())
		}
	}
	return names, err
}

// Reset reboots into FinishReset. Until then pods have volumes mounted, and a wipe would reach into them.
func (h Home) Reset(ctx context.Context, manager *units.Manager, boot string, running *seed.Seed) error {
	// A node that was removed first has its token only in memory.
	if running != nil {
		if err := h.keepFiles(running.Files); err != nil {
			return err
		}
	}
	// The next boot puts the defaults into these before the daemon starts.
	if err := removeAll(h.inMountedFolders()...); err != nil {
		return err
	}
	if err := h.resetOrder().Save(boot); err != nil {
		return err
	}
	return manager.Reboot(ctx)
}

// FinishReset wipes the node and the workloads' folders if that was ordered. It keeps the seed and the backups.
func (h Home) FinishReset(boot string, workloadDirs []string) error {
	orderedIn, ordered, err := h.resetOrder().Load()
	if !ordered {
		return err
	}
	if orderedIn == boot {
		return rpc.ErrReset
	}
	slog.Info("wiping this node, as the operator ordered")
	if err := h.rememberCluster(); err != nil {
		return err
	}
	if err := removeAll(slices.Concat(h.nodeFiles(), workloadDirs, []string{h.NodeDir(), h.RemovalFile().Path})...); err != nil {
		return err
	}
	return os.Remove(h.resetOrder().Path)
}

// nodeFiles lists what the node's folder holds, and what was set aside of it.
func (h Home) nodeFiles() []string {
	aside, _ := filepath.Glob(h.NodeDir() + ".*") // The patterns are sound.
	inside, _ := filepath.Glob(filepath.Join(h.NodeDir(), "*"))
	return append(aside, inside...)
}

// inMountedFolders lists what shows in /etc. The folders themselves must stay: deleted, they would take no new file.
func (h Home) inMountedFolders() []string {
	inside, _ := filepath.Glob(filepath.Join(string(h), "etc", "*", "*")) // The pattern is sound.
	return inside
}

func removeAll(paths ...string) error {
	for _, path := range paths {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}
