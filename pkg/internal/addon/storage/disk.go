package storage

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	syncPeriod  = 5 * time.Second
	idlePeriod  = time.Minute
	syncTimeout = 30 * time.Second
	// hurry is the pause while the kubelet waits for the leader's word.
	hurry = 500 * time.Millisecond
)

// Machine is what it takes to stop the pods that already have a volume mounted.
type Machine interface {
	Configured(units.Name) bool
	Reboot(context.Context) error
}

// Disk is a node's part: it puts each folder where it belongs, and reports what it has.
type Disk struct {
	// Partition is where the data partition is mounted, and Dir the folder of volumes on it.
	Partition, Dir string
	// Room takes the path of a volume's data.
	Room       func(path string) (Room, error)
	Pools      Pools
	Client     *rpc.Client
	Machine    Machine
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	// Checked is set once no pod could reach a volume that may be stale.
	Checked                                                      *watch.Value[bool]
	Health, StaleHealth, RepairHealth, OrphanHealth, LimitHealth *health.Reporter
	SetVolumes                                                   func([]string)
	SetWitness                                                   func(cluster.Witness)

	// Lacking is set while a volume that the node should have is on no pool that is mounted, and Pooled once it has had one of a pool's.
	Lacking, Pooled watch.Value[bool]

	// Copies are the folders of mirrored volumes that the node has, or should have.
	Copies watch.Value[[]string]

	// orders wakes the loop after one of the operator's.
	orders watch.Value[int]
	// limits are the sizes that Kubernetes has, by the paths in the pools.
	limits watch.Value[map[string]int64]
	// opened is set once the volumes that are known to be stale are held.
	opened atomic.Bool

	mu     sync.Mutex
	ledger ledger
	dirty  bool
	// mustReboot is true while pods may have stale volumes mounted.
	mustReboot bool
	// unsaved is the time that the trash has aged since the ledger was saved.
	unsaved time.Duration
	folders []folder
	// answer is the leader's last. It is nil while there is none to be had.
	answer     *syncAnswer
	answeredAt time.Time
	// stamp is the latest that is on the disk, and zero until this run has made one.
	stamp     stamp
	stampedAt time.Time
	// orphanedAt is when each folder was first seen without an owner.
	orphanedAt map[string]time.Time
}

// Run works until ctx ends.
func (d *Disk) Run(ctx context.Context) error {
	d.open()
	defer d.close()
	// These wait for disks, and must not hold the rest up.
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { d.emptyTrash(ctx) })
	beside.Go(func() { d.keepLimits(ctx) })
	for {
		contact, contactChanged := d.Contact.Watch()
		_, ordered := d.orders.Watch()
		mounted := d.Pools.Changed()
		pause := d.step(ctx, func(request syncRequest) (syncAnswer, error) {
			if !contact.MayAsk(d.Self.Get()) {
				return syncAnswer{}, rpc.ErrNotLeader
			}
			ctx, cancel := context.WithTimeout(ctx, syncTimeout)
			defer cancel()
			return rpc.Trusted(rpc.Post[syncAnswer](ctx, d.Client, contact.Leader.String(), wire.RouteSyncVolumes, request))
		})
		if !watch.Wait(ctx, pause, contactChanged, ordered, mounted) {
			return nil
		}
	}
}

// open reads the ledger, and judges what can be judged without the leader.
func (d *Disk) open() {
	d.mu.Lock()
	defer d.mu.Unlock()
	l, _, err := ledgerFile(d.Dir).Load()
	if err != nil {
		// With no history the disk counts as stale, which is the safe side.
		slog.Warn("cannot read what this disk knows of its volumes", "error", errors.Join(err, state.SetAside(ledgerFile(d.Dir).Path)))
		l = ledger{}
	}
	self := d.Self.Get()
	if l.Node != self.ID {
		l.Node, l.Doubt = self.ID, "" // They were another node's volumes, and are orphans now.
	}
	l.Claims, l.Trash = nonNil(l.Claims), nonNil(l.Trash)
	d.ledger = l
	defer d.opened.Store(true)
	d.SetWitness(l.Witness)
	_ = d.rescan() // The first step reports a failure.

	if self.Moved && l.Doubt == "" && len(d.folders) > 0 && d.Assignment.Get().Settings.Has(cluster.LocalPath) {
		voters := d.Assignment.Get().Voters()
		d.ledger.Doubt = doubtAfterMove(l.Stopped, len(voters) == 1 && voters[0].Node == self.ID)
	}
	d.ledger.Stopped, d.dirty = false, d.dirty || l.Stopped || len(d.folders) > 0
	salvaged, repaired := findRepair(d.Partition, l.Salvaged)
	d.ledger.Salvaged, d.dirty = salvaged, d.dirty || repaired || salvaged != l.Salvaged
	if repaired {
		// From the old ledger too, since a whole folder may be gone.
		names := d.labels(func(folder) bool { return true })
		for name := range l.Claims {
			names = append(names, l.label(name))
		}
		if l.Repair != nil {
			names = append(names, l.Repair.Claims...)
		}
		d.ledger.Repair = &repair{Claims: slices.Compact(slices.Sorted(slices.Values(names)))}
	}
	if d.save() == nil {
		_ = fileRepairLog(d.Partition) // Otherwise it is reported once more.
	}
	d.settle() // An edge node may start its pods before any leader answers.
}

func nonNil[V any](m map[string]V) map[string]V {
	if m == nil {
		return map[string]V{}
	}
	return m
}

func (d *Disk) close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.folders) > 0 {
		d.ledger.Stopped, d.dirty = true, true
		_ = d.save() // Without, the disk only counts as not shut down.
	}
}

// step is one round with the leader. It returns the pause until the next.
func (d *Disk) step(ctx context.Context, ask func(syncRequest) (syncAnswer, error)) time.Duration {
	if d.idle() {
		return syncPeriod
	}
	request := d.request()
	answer, err := syncAnswer{}, errDisabled
	if d.Assignment.Get().Settings.Has(cluster.LocalPath) {
		answer, err = ask(request)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	doubted := d.ledger.Doubt != ""
	if d.answer = nil; err == nil {
		d.hear(answer)
	}
	d.settle()
	d.mustReboot = d.ledger.Doubt != "" && (d.mustReboot || !doubted && d.Machine.Configured(component.KubeletUnit))
	if d.mustReboot && !d.dirty {
		slog.Warn("rebooting, since pods may be running on stale volumes")
		failure := d.Machine.Reboot(ctx)
		d.mustReboot = failure != nil
		d.Health.Set(volumesFailing(failure))
	}

	// The leader of an earlier release keeps no record.
	unrecorded := errors.Is(err, errDisabled) || rpc.IsUnknownRoute(err)
	if !anyIn(d.folders, live) || d.ledger.Doubt == "" && (unrecorded || err == nil && request.After != nil) {
		d.Checked.Set(true)
	}
	switch {
	case err == nil && d.ledger.Doubt == "" && request.After == nil, !slices.Equal(request.Cleared, d.cleared()):
		return 0
	case !d.Checked.Get():
		return hurry
	}
	return syncPeriod
}

var errDisabled = errors.New("local-path is disabled")

// idle spares the leader of a large cluster the questions of nodes without volumes. Those of a sole voter are its witnesses.
func (d *Disk) idle() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.answer != nil && time.Since(d.answeredAt) < idlePeriod && len(d.Assignment.Get().Voters()) > 1 &&
		d.rescan() == nil && len(d.folders)+len(d.answer.Owners)+len(d.Self.Get().Volumes) == 0
}

func (d *Disk) request() syncRequest {
	d.mu.Lock()
	defer d.mu.Unlock()
	request := syncRequest{Cleared: d.cleared()}
	if d.answer != nil && d.ledger.Doubt == "" {
		d.advance()
		request.Stamp, request.After = d.stamp, &d.answer.Recorded
	}
	return request
}

// advance makes the next stamp, if one is due. On a full disk there is none, and the node runs on.
func (d *Disk) advance() {
	if !anyIn(d.folders, live) || time.Since(d.stampedAt) < stampPeriod {
		return
	}
	next := d.ledger.History.last(d.Self.Get().Boot)
	next.Count++
	d.ledger.History, d.dirty = d.ledger.History.with(next), true
	if d.save() == nil {
		d.stamp, d.stampedAt = next, time.Now()
	}
}

func (d *Disk) hear(answer syncAnswer) {
	d.answer, d.answeredAt = &answer, time.Now()
	for _, o := range answer.Owners {
		// Once the claim is gone, the leader knows less about it than the ledger.
		if old, known := d.ledger.Claims[o.Folder]; o.Claim.Name != "" && (!known || o.Bound && !reflect.DeepEqual(old, o.Claim)) {
			d.ledger.Claims[o.Folder], d.dirty = o.Claim, true
		}
	}
	if answer.Witness.Stamp != "" && answer.Witness.Stamp != d.ledger.Witness.Stamp {
		d.ledger.Witness, d.dirty = answer.Witness, true
		d.SetWitness(answer.Witness)
	}
	switch behind := !d.ledger.History.covers(answer.stamps()...); {
	case len(d.folders)+len(answer.Owners) == 0 && (behind || d.ledger.Doubt != ""):
		d.trust() // It has nothing that could be stale.
	case behind && d.ledger.Doubt != doubtBehind:
		d.ledger.Doubt, d.dirty = doubtBehind, true
	}
}

func (a *syncAnswer) stamps() []stamp { return append(slices.Clone(a.Witnessed), a.Recorded) }

// trust makes this disk the one that counts. Its next stamp makes any other the stale one.
func (d *Disk) trust() {
	if d.answer != nil {
		d.ledger.History = d.ledger.History.with(d.answer.stamps()...)
	}
	d.ledger.Doubt, d.dirty, d.stampedAt = "", true, time.Time{}
}

// settle brings the folders, the ledger and the report into line with what is known.
func (d *Disk) settle() {
	err := errors.Join(d.rescan(), d.relink())
	for _, f := range d.folders {
		if to := choosePlace(f, d.owners(), d.ledger.Doubt != ""); to != f.place {
			err = errors.Join(err, d.move(f, to))
		}
	}
	if err = errors.Join(err, d.rescan()); err == nil {
		d.forgetAbsent()
	}
	if failure := d.save(); !errors.Is(failure, syscall.ENOSPC) { // A full disk is a condition already.
		err = errors.Join(err, failure)
	}
	d.Health.Set(volumesFailing(err))
	d.report()
}

func (d *Disk) owners() []owner {
	if d.answer == nil {
		return nil
	}
	return d.answer.Owners
}

func (d *Disk) rescan() error {
	known := slices.Collect(maps.Keys(d.ledger.Claims))
	for _, o := range d.owners() {
		known = append(known, o.Folder)
	}
	folders, err := scan(d.Dir, known)
	d.folders = folders
	for _, f := range folders {
		if _, entered := d.ledger.Trash[f.name]; f.place == trash && !entered {
			d.ledger.Trash[f.name], d.dirty = deletion{At: time.Now()}, true
		}
	}
	return err
}

func (d *Disk) forgetAbsent() {
	before := len(d.ledger.Trash) + len(d.ledger.Claims)
	maps.DeleteFunc(d.ledger.Trash, func(name string, _ deletion) bool { return !slices.Contains(d.folders, folder{name, trash}) })
	maps.DeleteFunc(d.ledger.Claims, func(name string, _ cluster.Claim) bool {
		_, owned := ownerOf(name, d.owners())
		return !owned && !slices.ContainsFunc(d.folders, func(f folder) bool { return f.name == name })
	})
	d.dirty = d.dirty || len(d.ledger.Trash)+len(d.ledger.Claims) != before
}

func (d *Disk) save() error {
	if !d.dirty {
		return nil
	}
	err := ledgerFile(d.Dir).Save(d.ledger)
	if err == nil {
		d.dirty, d.unsaved = false, 0
	}
	return err
}

// cleared returns the doomed volumes that have no data left outside the trash.
func (d *Disk) cleared() (names []string) {
	var awaited []string
	for _, o := range d.owners() {
		keeper, _ := ownerOf(o.Folder, d.owners())
		if o.Doomed && (!keeper.Doomed || !slices.ContainsFunc(d.folders, func(f folder) bool { return f.name == o.Folder && f.place != trash })) {
			names = append(names, o.Volume)
		} else {
			awaited = append(awaited, o.Volume) // A mirrored volume can have several folders here.
		}
	}
	return slices.DeleteFunc(names, func(name string) bool { return slices.Contains(awaited, name) })
}

func volumesFailing(err error) health.Condition {
	if err == nil {
		return health.Condition{}
	}
	return health.Condition{
		Code: health.AddonFailing, Cause: health.Printable(fmt.Sprintf("cannot look after this node's volumes: %v", err)),
		Remedy: "It is tried again. If this lasts, check the disk, and unmount whatever is mounted on a volume's folder.",
	}
}
