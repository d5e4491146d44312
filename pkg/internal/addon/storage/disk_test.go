package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/status/report"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const shop, blog = "pvc-01234567-89ab_shop_data", "pvc-76543210-89ab_blog_posts"

var roomy = Room{FreeBytes: 5 << 30, Bytes: 10 << 30, FreeInodes: 500, Inodes: 1000}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type notes map[string]string

func (n notes) Note(_ context.Context, name string) (string, error) { return n[name], nil }

func (n notes) SetNote(_ context.Context, name, text string) error {
	n[name] = text
	return nil
}

// world is a leader's records and PersistentVolumes.
type world struct {
	records records
	owners  []owner
	cleared []string
}

func newWorld(folders ...string) *world {
	w := &world{records: records{store: notes{}}}
	for _, name := range folders {
		w.owners = append(w.owners, owner{Volume: name, Folder: name, Claim: ledger{}.claimOf(name), Bound: true})
	}
	return w
}

func (w *world) answer(request syncRequest) (syncAnswer, error) {
	recorded, err := w.records.advance(context.Background(), "id", request.After, request.Stamp)
	w.cleared = append(w.cleared, request.Cleared...)
	w.owners = slices.DeleteFunc(slices.Clone(w.owners), func(o owner) bool { return slices.Contains(request.Cleared, o.Volume) })
	return syncAnswer{Owners: slices.Clone(w.owners), Recorded: recorded}, err
}

func (w *world) deleteClaim(i int) { w.owners[i].Bound, w.owners[i].Doomed = false, true }

// newPartition has a file in each of the folders.
func newPartition(t *testing.T, folders ...string) string {
	partition := t.TempDir()
	for _, name := range folders {
		dir := filepath.Join(partition, "lib/nodeinit/volumes", name)
		must(t, errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "file"), []byte(name), 0o600)))
	}
	return partition
}

func copyOf(t *testing.T, partition string) string {
	to := t.TempDir()
	must(t, os.CopyFS(to, os.DirFS(partition)))
	return to
}

// node is one boot of a machine.
type node struct {
	*Disk
	t                 *testing.T
	board             health.Board
	self              report.Assembler
	assignment        watch.Value[wire.Assignment]
	room              Room
	pools             folderPools
	hasPods, rebooted bool
}

func (n *node) Configured(units.Name) bool { return n.hasPods }

func (n *node) Reboot(context.Context) error {
	n.rebooted = true
	return nil
}

func moved(n *node) { n.self.SetMoved(true) }

func alone(n *node) { n.assignment.Set(wire.Assignment{Members: []wire.Member{{Node: "id"}}}) }

func boot(t *testing.T, partition string, options ...func(*node)) *node {
	n := &node{t: t, room: roomy}
	n.Disk = &Disk{
		Partition: partition, Dir: filepath.Join(partition, "lib/nodeinit/volumes"), Machine: n, Pools: &n.pools,
		Room: func(string) (Room, error) { return n.room, nil },
		Self: n.self.Report(), SetVolumes: n.self.SetVolumes, SetWitness: n.self.SetWitness, Assignment: &n.assignment, Checked: &watch.Value[bool]{},
		Health: n.board.Reporter(), StaleHealth: n.board.Reporter(), RepairHealth: n.board.Reporter(), OrphanHealth: n.board.Reporter(),
	}
	n.self.Wake(report.Machine{ID: "id", Name: "n2", Boot: rand.Text()}, network.Link{}, cluster.Slots{}, datadir.Memory{})
	for _, option := range options {
		option(n)
	}
	n.open()
	return n
}

// join goes on for as long as the node would not pause.
func (n *node) join(w *world) *node {
	for range 5 {
		if n.step(n.t.Context(), w.answer) > 0 {
			return n
		}
	}
	n.t.Fatal("it never pauses")
	return nil
}

// serves reports whether a pod could read the folder's file.
func (n *node) serves(name string) bool {
	content, _ := os.ReadFile(filepath.Join(n.Dir, name, "file"))
	return n.Checked.Get() && string(content) == name
}

// expect checks that the node has this one condition, or none.
func (n *node) expect(code health.Code, text string) {
	n.t.Helper()
	all, _ := n.board.Watch()
	if code == "" && len(all) > 0 || code != "" && (len(all) != 1 || all[0].Code != code || !strings.Contains(all[0].Cause, text)) {
		n.t.Fatalf("the conditions are %v, want %s with %q", all, code, text)
	}
}

func (n *node) expectStates(want ...api.VolumeState) {
	n.t.Helper()
	volumes, _ := n.describe()
	if !slices.EqualFunc(volumes, want, func(v api.Volume, state api.VolumeState) bool { return v.State == state }) {
		n.t.Fatalf("the volumes are %+v, want %v", volumes, want)
	}
}

func (n *node) acceptData() {
	_, err := n.accept(n.t.Context(), rpc.Caller{}, struct{}{})
	must(n.t, err)
}

func TestADeletedClaimsDataIsKeptAndComesBackWithItsVolume(t *testing.T) {
	for _, name := range []string{shop, "shop/data/from-a-pattern"} {
		w, partition := newWorld(name), newPartition(t, name)
		w.owners[0].Claim = cluster.Claim{Namespace: "shop", Name: "data", Labels: map[string]string{"app": "shop"}}
		kept, n := w.owners[0], boot(t, partition).join(w)
		w.deleteClaim(0)
		w.owners[0].Claim.Labels = nil
		if n.join(w); n.serves(name) || len(w.owners) > 0 || len(n.Self.Get().Volumes) > 0 {
			t.Fatalf("%s is still there: %+v", name, w.owners)
		}

		n = boot(t, partition).join(w)
		n.expectStates(api.VolumeDeleted)
		if volumes, _ := n.describe(); volumes[0].Claim != "shop/data" || volumes[0].Spec.Labels["app"] != "shop" {
			t.Errorf("it remembers %+v", volumes)
		}
		w.owners = []owner{kept} // By `volume restore`, or with an older backup of etcd.
		if !n.join(w).serves(name) {
			t.Errorf("%s did not come back", name)
		}
		n.expect("", "")
	}
}

func TestDataThatNoVolumeOwnsIsReportedAndNeverDeleted(t *testing.T) {
	w := newWorld(shop)
	n := boot(t, newPartition(t, shop)).join(w)
	_, err := n.discard(t.Context(), rpc.Caller{}, api.Volume{Folder: shop})
	if err == nil {
		t.Fatal("it discards a volume in use")
	}
	w.owners, n.room = nil, Room{Bytes: 1 << 30}
	n.join(w).expect("", "")
	n.orphanedAt[shop] = time.Now().Add(-orphanAfter)
	n.purge(t.Context(), 2*keepFor)
	n.join(w).expect(health.VolumeOrphaned, "shop/data")
	n.expectStates(api.VolumeOrphaned)

	_, err = n.discard(t.Context(), rpc.Caller{}, api.Volume{Folder: shop})
	must(t, err)
	n.expect("", "")
	n.expectStates(api.VolumeDeleted)
}

func TestTheTrashGoesByRunningTimeAndGivesWayOldestFirst(t *testing.T) {
	fill := func() (*world, *node) {
		w := newWorld(blog, shop)
		n := boot(t, newPartition(t, shop, blog)).join(w)
		w.deleteClaim(0)
		n.join(w).purge(t.Context(), 24*time.Hour)
		w.deleteClaim(0)
		return w, n.join(w)
	}
	expectLeft := func(n *node, want ...string) {
		t.Helper()
		left, _ := subfolders(filepath.Join(n.Dir, string(trash)))
		if _, err := os.Stat(filepath.Join(n.Dir, purging)); err == nil || !slices.Equal(left, want) {
			t.Errorf("the trash has %v, want %v", left, want)
		}
	}

	w, n := fill()
	n.ledger.Trash[shop] = deletion{At: time.Unix(0, 0)} // The clock was wrong.
	n.close()
	n = boot(t, n.Partition).join(w)
	n.purge(t.Context(), keepFor-25*time.Hour)
	expectLeft(n, shop, blog)
	n.purge(t.Context(), time.Hour)
	expectLeft(n, shop)

	for _, short := range []Room{{FreeBytes: 500 << 20, Bytes: 10 << 30}, {FreeBytes: 5 << 30, Bytes: 10 << 30, FreeInodes: 19, Inodes: 1000}} {
		_, n := fill()
		n.Room = func(string) (Room, error) {
			defer func() { short = roomy }() // One deletion is enough.
			return short, nil
		}
		n.purge(t.Context(), 0)
		expectLeft(n, shop)
	}
}

func TestAMoveOverwritesNoData(t *testing.T) {
	partition := newPartition(t, shop, ".trash/"+shop)
	dir := filepath.Join(partition, "lib/nodeinit/volumes")
	must(t, errors.Join(move(dir, folder{shop, trash}, live), move(dir, folder{shop, live}, trash)))
	if got, _ := scan(dir, nil); !slices.Equal(got, []folder{{shop, trash}, {shop + ".aside-1", trash}}) {
		t.Errorf("it left %v", got)
	}
}

func TestAnOldCopyOfADiskServesNothingUntilAccepted(t *testing.T) {
	for name, goOn := range map[string]func(*node, *world){
		"the original booted again": func(n *node, w *world) { boot(t, n.Partition).join(w) },
		"the original ran on":       func(n *node, w *world) { n.stampedAt = time.Time{}; n.join(w) },
	} {
		w, original := newWorld(shop), newPartition(t, shop)
		n := boot(t, original).join(w)
		old := copyOf(t, original)
		goOn(n, w)

		if n = boot(t, old); n.serves(shop) || n.join(w).serves(shop) || !n.Checked.Get() {
			t.Fatalf("%s: it serves old data, or runs no pod at all", name)
		}
		n = boot(t, old) // It needs no leader to remember.
		n.expect(health.VolumesStale, "shop/data")
		if info, err := os.Stat(filepath.Join(n.Dir, shop)); err != nil || info.IsDir() || len(n.Self.Get().Volumes) != 1 {
			t.Errorf("%s: a hostPath volume would be made empty, or it counts as lost", name)
		}
		if !boot(t, original).join(w).serves(shop) {
			t.Errorf("%s: the held copy has outdated the original", name)
		}

		n.join(w).acceptData()
		if n.join(w).expect("", ""); !n.serves(shop) || boot(t, original).join(w).serves(shop) {
			t.Errorf("%s: the accepted copy is not the one that counts", name)
		}
	}
}

func TestADiskThatIsCurrentNeedsNoCommand(t *testing.T) {
	w, partition := newWorld(shop), newPartition(t, shop)
	expect := func(after string, n *node) *node {
		t.Helper()
		if !n.serves(shop) {
			t.Fatalf("it is held after %s", after)
		}
		return n
	}
	n := boot(t, partition)
	n.step(t.Context(), func(syncRequest) (syncAnswer, error) { return syncAnswer{}, &rpc.Refusal{Status: http.StatusNotFound} })
	expect("an upgrade, under an old leader", n)
	expect("an upgrade", boot(t, partition).join(w))
	backup := w.records.recorded["id"]

	n = expect("a power cut", boot(t, partition).join(w))
	n.stampedAt = time.Time{}
	n.request()
	n = expect("a power cut between a stamp and its record", boot(t, partition).join(w))
	n.close()
	expect("a shutdown and a move", boot(t, partition, moved).join(w))
	w.records.recorded["id"] = backup
	expect("the restore of an older backup", boot(t, partition).join(w))
}

func TestAMovedDiskIsHeldWhereNothingCanTellItFromACopy(t *testing.T) {
	w, partition := newWorld(shop), newPartition(t, shop)
	n := boot(t, partition).join(w)
	boot(t, copyOf(t, partition), moved).join(w).expect(health.VolumesStale, "not shut down")
	n.close()
	boot(t, copyOf(t, partition), moved, alone).join(w).expect(health.VolumesStale, "only voter")
	boot(t, newPartition(t), moved).join(newWorld()).expect("", "")
}

func TestANodeThatLearnsLateOfANewerDiskStopsItsPods(t *testing.T) {
	w := newWorld(shop)
	n := boot(t, newPartition(t, shop)).join(w)
	n.hasPods = true
	n.step(t.Context(), func(request syncRequest) (syncAnswer, error) {
		answer, err := w.answer(request)
		answer.Witnessed = []stamp{{"another boot", 1}}
		return answer, err
	})
	if !n.rebooted || boot(t, n.Partition).join(w).serves(shop) {
		t.Error("its pods run on")
	}
}

func TestARepairIsReportedUntilAccepted(t *testing.T) {
	for _, trace := range []string{newRepairLog, lostAndFound + "/#12"} {
		w, partition := newWorld(shop, blog), newPartition(t, shop, blog)
		n := boot(t, partition).join(w)
		trace = filepath.Join(partition, trace)
		must(t, errors.Join(os.RemoveAll(filepath.Join(n.Dir, blog)), os.MkdirAll(filepath.Dir(trace), 0o700), os.WriteFile(trace, nil, 0o600)))

		boot(t, partition).expect(health.DiskRepaired, "blog/posts, shop/data")
		n = boot(t, partition).join(w)
		n.expect(health.DiskRepaired, "blog/posts, shop/data")
		n.acceptData()
		n.expect("", "")
		boot(t, partition).expect("", "")
	}
}

func TestALargeDiskThatIsNearlyFullStillHasATrash(t *testing.T) {
	if name, due := chooseToPurge(map[string]deletion{"photos": {}}, func(string) (Room, error) {
		return Room{FreeBytes: 10 << 30, Bytes: 1 << 40, FreeInodes: 30, Inodes: 1000}, nil
	}); due {
		t.Errorf("%s is deleted with 10 GiB left", name)
	}
}
