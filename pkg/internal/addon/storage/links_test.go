package storage

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
)

// folderPools is one pool whose volumes are folders.
type folderPools struct {
	dir       string
	unplugged bool
	limits    map[string]int64
}

func (p *folderPools) Volumes() []string {
	if p.dir == "" || p.unplugged {
		return nil
	}
	paths, _ := filepath.Glob(p.dir + "/*")
	return paths
}

func (p *folderPools) IDOf(path string) string {
	if p.dir != "" && strings.HasPrefix(path, p.dir) {
		return "disk"
	}
	return ""
}

func (*folderPools) Changed() <-chan struct{}                    { return nil }
func (p *folderPools) IsMounted(string) bool                     { return !p.unplugged }
func (*folderPools) Delete(_ context.Context, path string) error { return os.RemoveAll(path) }

func (p *folderPools) Limit(_ context.Context, path string, size int64) error {
	p.limits[filepath.Base(path)] = size
	return nil
}

func (p *folderPools) Use(_ context.Context, path string, _ bool) (used, limit int64, _ error) {
	return 1, p.limits[filepath.Base(path)], nil
}

// secondDisk has a file in each of the folders.
func secondDisk(t *testing.T, folders ...string) folderPools {
	return folderPools{dir: filepath.Join(newPartition(t, folders...), "lib/nodeinit/volumes"), limits: map[string]int64{}}
}

func with(pools folderPools) func(*node) { return func(n *node) { n.pools = pools } }

func TestASecondDisksVolumesOutliveTheCardAndAreNeverServedEmpty(t *testing.T) {
	w, disk, card := newWorld(shop), secondDisk(t, shop), newPartition(t)
	w.owners[0].Limit = 5 << 30
	if n := boot(t, card, with(disk)).join(w); !n.serves(shop) || n.enforce(t.Context(), n.limits.Get()) != nil || disk.limits[shop] != 5<<30 || n.Lacking.Get() {
		t.Fatalf("a new card does not take the volume over: its limits are %v", disk.limits)
	}

	disk.unplugged = true
	n := boot(t, card, with(disk)).join(w)
	n.expectStates(api.VolumeOffline)
	if _, err := n.Path(shop); !errors.Is(err, errDiskMissing) || !n.Lacking.Get() || !n.Checked.Get() || len(n.Self.Get().Volumes) != 1 {
		t.Errorf("without its disk the volume gives %v, counts as lost, or holds other pods up", err)
	}
	n.pools.unplugged = false
	if _, err := n.join(w).Path(shop); err != nil {
		t.Errorf("with its disk back: %v", err)
	}
	for _, name := range []string{"../volumes/" + shop, ".trash", ".", ""} {
		if path, err := n.Path(name); err == nil {
			t.Errorf("the handle %q mounts %s", name, path)
		}
	}
}

func TestAPooledVolumeGoesThroughTheTrash(t *testing.T) {
	w, disk := newWorld(shop), secondDisk(t, shop)
	n := boot(t, newPartition(t), with(disk)).join(w)
	w.deleteClaim(0)
	n.join(w).join(w).expectStates(api.VolumeDeleted)
	n.pools.unplugged = true
	n.Room = func(string) (Room, error) { return Room{}, os.ErrNotExist }
	n.purge(t.Context(), 2*keepFor)
	n.pools.unplugged, n.Room = false, func(string) (Room, error) { return roomy, nil }
	n.join(w).expectStates(api.VolumeDeleted)
	n.purge(t.Context(), 0)
	if n.join(w).expectStates(); len(disk.Volumes()) > 0 {
		t.Errorf("the disk still has %v", disk.Volumes())
	}
}

func TestAnEdgeNodeMountsItsVolumesWithNoLeader(t *testing.T) {
	disk, card := secondDisk(t, shop), newPartition(t)
	boot(t, card, with(disk)).join(newWorld(shop))
	if _, err := boot(t, card, with(disk)).Path(shop); err != nil {
		t.Error(err)
	}
}

func TestARestoreReplacesNoDataThatHasTurnedUpMeanwhile(t *testing.T) {
	w, disk := newWorld(shop), secondDisk(t, shop)
	disk.unplugged = true
	n := boot(t, newPartition(t), with(disk)).join(w)
	n.pools.unplugged = false
	err := n.adopt(shop, func(string) (string, error) { return t.TempDir(), nil })
	if !errors.Is(err, errTaken) || !n.join(w).serves(shop) {
		t.Errorf("got %v", err)
	}
}

func TestDataThatHasLostItsNameNeverGetsItBackByAFlashing(t *testing.T) {
	w, disk := newWorld(shop), secondDisk(t, shop)
	boot(t, newPartition(t, shop), with(disk)).join(w).expectStates(api.VolumeInUse, api.VolumeOrphaned)
	boot(t, newPartition(t), with(disk)).join(newWorld(shop)).expectStates(api.VolumeOrphaned)
}
