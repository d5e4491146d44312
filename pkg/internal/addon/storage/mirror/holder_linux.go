package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/drbd"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

const (
	// lookPeriod is how often the kernel's state is read.
	lookPeriod = 250 * time.Millisecond
	// The leader hears of a change at once, and otherwise so often: while the copies are in sync, and while not.
	calmPeriod, urgentPeriod = 5 * time.Second, time.Second
	// searchTime is how long a pod waits for the peer, before its copy goes on alone.
	searchTime = 10 * time.Second
	// missingAfter gives a second disk the time to be found.
	missingAfter = 20 * time.Second
	// askedFor is how long a volume stays mounted for a kubelet that has given up.
	askedFor = 10 * time.Second
	// brokenPause keeps a disk that is full or failing from being tried without end.
	brokenPause = 30 * time.Second
)

// holder looks after one copy. It alone speaks for it, and never has two reports under way.
type holder struct {
	node *Node
	// wakes counts what should not wait for the next look.
	wakes watch.Value[int]

	// mu guards the next five, which jobs and the kubelet's calls use too.
	mu      sync.Mutex
	view    arbiter.View
	busy    bool
	askedAt time.Time
	problem error
	// grown is the size that the file system is known to have.
	grown int64

	tenancy
	// slot is nil while the copy has none.
	slot  *slot
	image image
	// whole is what the image's metadata says. It is read once each time that the copy is not attached.
	whole *bool
	// told is the last message, without the figures that change all the time.
	told message
	// unsettled is true while the leader wants to see the stored record.
	unsettled                                     bool
	toldAt, presentAt, linkedAt, brokeAt, retryAt time.Time
	flowingSince, checkedAt                       time.Time
	growth                                        growth
	outline                                       outline
	rate                                          int64
	jobs                                          sync.WaitGroup
}

// run returns once the node is rid of the copy.
func (h *holder) run(ctx context.Context) {
	defer h.jobs.Wait()
	if h.slot != nil {
		h.beside("resume", func(s slot) error { s.letGo(ctx); return nil })
	}
	for h.presentAt, h.flowingSince = time.Now(), time.Now(); h.slot != nil || h.node.lists(h.Folder); {
		_, woken := h.wakes.Watch()
		pause := lookPeriod
		if h.round(ctx) {
			pause = 0
		} else if h.slot == nil {
			pause = urgentPeriod
		}
		if !watch.Wait(ctx, pause, woken) {
			return
		}
	}
}

// round reports whether it has changed anything.
func (h *holder) round(ctx context.Context) bool {
	if h.slot != nil {
		// No report may leave while the kernel could still get a grant of before.
		if err := h.slot.withdrawGrant(); err != nil {
			return false
		}
	}
	granted := h.report(ctx, h.look())
	v := h.look()
	v.Granted = granted
	h.checkForLostWrite(ctx, v.State)
	step := arbiter.Next(v)
	urgent := step == arbiter.Thaw || step == arbiter.Freeze || step == arbiter.Abort || step == arbiter.Disconnect && v.State.Frozen
	if _, err := os.Stat(stoppingFile); !urgent && (err == nil || time.Now().Before(h.retryAt)) {
		return false
	}
	if step == arbiter.Attach && time.Since(h.brokeAt) < brokenPause {
		return false
	}
	err := h.take(ctx, step, v)
	if step != arbiter.Wait {
		slog.Info("a step for a mirrored volume", "folder", h.Folder, "step", string(step), "disk", string(v.State.Disk), "peer", string(v.State.PeerDisk))
	}
	if err != nil {
		h.retryAt = time.Now().Add(2 * urgentPeriod)
		h.fail(cmp.Or(string(step), "look after it"), err)
	}
	return err == nil && step != arbiter.Wait && step != arbiter.Connect
}

func (h *holder) fail(what string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err = fmt.Errorf("cannot %s: %w", what, err); h.problem == nil || h.problem.Error() != err.Error() {
		slog.Warn("a mirrored volume has a problem", "folder", h.Folder, "error", err)
	}
	h.problem = err
}

func (h *holder) look() arbiter.View {
	v := arbiter.View{Record: h.Order.Record, Folder: h.Folder}
	var path string
	if path, v.Data = h.node.Folders.Locate(h.Folder); v.Data == arbiter.Present {
		h.image, h.presentAt = image(path), time.Now()
	} else if v.Data == arbiter.Missing && time.Since(h.presentAt) < missingAfter {
		v.Data = arbiter.Awaited
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.slot != nil {
		v.State = h.slot.State()
		// After a restart of the daemon, the pools and the stamps are known a moment later than the kernel's state.
		if v.Data == arbiter.Awaited && v.State != (arbiter.State{}) {
			v.Data = arbiter.Present
		}
		// The copy has been declared anew, and must be attached with other metadata.
		if _, err := os.Stat(h.image.meta(v.Record.Lineage)); h.image != "" && errors.Is(err, os.ErrNotExist) && v.Data == arbiter.Present && v.State != (arbiter.State{}) {
			v.Data = arbiter.Awaited
		}
	}
	if v.State.Primary {
		mounted, published, err := h.slot.mounts()
		v.Mounted, v.Published = mounted && !h.busy, len(published) > 0 || err != nil
	}
	if v.State.Disk.Broken() {
		h.brokeAt = time.Now()
	}
	if v.State.Link == arbiter.Connected || v.State == (arbiter.State{}) {
		h.linkedAt = time.Now()
	}
	v.Linked, v.Searched = h.isLinked(v.State), time.Since(h.linkedAt) > searchTime
	v.Busy, v.Asked = h.busy, time.Since(h.askedAt) < askedFor
	h.view = v
	return v
}

// report returns whether the leader has just given leave to go on alone.
func (h *holder) report(ctx context.Context, v arbiter.View) (granted bool) {
	sent := message{Report: v.Report()}
	h.mu.Lock()
	if sent.Grown = h.grown; h.problem != nil {
		sent.Problem = fmt.Sprintf("%.400v", h.problem)
	}
	h.mu.Unlock()
	period := urgentPeriod
	if own, _ := v.Record.Sides(h.Folder); own == nil && !v.Asked || v.State.InSync() && !sent.Alone && v.Record.Copies[0].Current == v.Record.Copies[1].Current {
		period = calmPeriod
	}
	gist := sent
	gist.State.Behind = 0
	if gist.Report == h.told.Report && gist.Problem == h.told.Problem && gist.Grown == h.told.Grown && time.Since(h.toldAt) < period {
		return false
	}
	if h.unsettled && v.Data == arbiter.Present && h.image != "" {
		last, _, _ := keptFile(string(h.image)).Load() // One that was never stored shows nothing later.
		sent.Sealed, sent.Shows = last.Sealed, true
	}
	if v.Data == arbiter.Present {
		sent.Used, sent.Outline = h.image.used(), h.outline
		if v.State != (arbiter.State{}) || h.image == "" {
			h.whole = nil
		} else if h.whole == nil {
			h.whole = new(h.image.checkWhole(ctx) == nil)
		}
		sent.Whole = h.whole != nil && *h.whole
	}
	answer, err := h.ask(ctx, sent)
	h.told, h.toldAt = gist, time.Now()
	if err != nil {
		slog.Debug("cannot report on a mirrored volume", "folder", h.Folder, "error", err)
		return false
	}
	if h.unsettled = answer.Unsettled; !h.unsettled {
		granted, answer.Granted = answer.Granted, false
		h.hear(answer)
	}
	return granted
}

// ask goes on watching the kernel, since a disk that fails must not wait for the leader.
func (h *holder) ask(ctx context.Context, sent message) (answer order, err error) {
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		answer, err = h.node.ask(ctx, sent)
	}()
	for {
		if arbiter.Next(h.look()) == arbiter.Freeze {
			_ = h.slot.freeze(ctx) // The round tries again, and says what is wrong.
		}
		select {
		case <-answered:
			return answer, err
		case <-time.After(lookPeriod):
		}
	}
}

func (h *holder) hear(answer order) {
	if own, _ := answer.Record.Sides(h.Folder); own != nil && h.image != "" {
		// Another secret may mean another token, and the old seal would no longer open.
		if last, _, _ := keptFile(string(h.image)).Load(); last.Serial != answer.Record.Serial || answer.Secret != h.Order.Secret {
			// A full disk must not freeze the volume. The record only matters after a restore of etcd.
			if err := keptFile(string(h.image)).Save(kept{Serial: answer.Record.Serial, Current: own.Current, Sealed: answer.Sealed}); err != nil {
				slog.Debug("cannot store a mirrored volume's record", "folder", h.Folder, "error", err)
			}
		}
	}
	answer.Sealed = nil
	if h.Order = answer; h.slot != nil {
		_ = h.slot.tenancyFile().Save(h.tenancy) // Without, the next run asks the leader first.
	}
}

func (h *holder) take(ctx context.Context, step arbiter.Step, v arbiter.View) error {
	switch step {
	case arbiter.Attach:
		return h.attach(ctx)
	case arbiter.Detach:
		return h.detach(ctx)
	case arbiter.Connect:
		return h.connect(ctx)
	case arbiter.Disconnect:
		return h.slot.hangUp(ctx)
	case arbiter.Pair:
		return h.slot.Do(ctx, "new-current-uuid", "--clear-bitmap")
	case arbiter.Promote:
		return h.slot.Do(ctx, "primary")
	case arbiter.PromoteAlone:
		return h.slot.promoteAlone(ctx)
	case arbiter.Freeze:
		return h.slot.freeze(ctx)
	case arbiter.Thaw:
		return h.slot.Do(ctx, "resume-io")
	case arbiter.Abort:
		return h.slot.abort(ctx)
	case arbiter.Mount:
		h.beside(string(step), func(s slot) error { return mountVolume(ctx, s, v.Record.Blank) })
	case arbiter.Release:
		h.release(ctx, v)
	case arbiter.Wait:
		return h.upkeep(ctx, v)
	}
	return nil
}

// beside runs a job that waits for the volume or takes long. One runs at a time.
func (h *holder) beside(what string, job func(slot) error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.startJob(what, job)
}

func (h *holder) startJob(what string, job func(slot) error) {
	h.busy = true
	s := *cmp.Or(h.slot, &slot{drbd.Device(h.Order.Record.Slot)})
	h.jobs.Go(func() {
		err := job(s)
		if err != nil {
			h.fail(what, err)
			time.Sleep(2 * urgentPeriod)
		}
		h.mu.Lock()
		if h.busy = false; err == nil {
			h.problem = nil
		}
		h.mu.Unlock()
		h.wake()
	})
}

func (h *holder) wake() { h.wakes.Update(func(n *int) { *n++ }) }

// release yields to a pod that has come since the view was taken.
func (h *holder) release(ctx context.Context, v arbiter.View) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if v.Asked || time.Since(h.askedAt) >= askedFor {
		h.view.Mounted = false
		h.startJob(string(arbiter.Release), func(s slot) error { return s.release(ctx) })
	}
}

// mountVolume formats only what the record calls blank and what has no file system.
func mountVolume(ctx context.Context, s slot, blank bool) error {
	formatted, err := hasFileSystem(s.Path())
	if err == nil && blank && !formatted {
		err = format(ctx, s.Path())
	}
	if err != nil {
		return err
	}
	return mount(ctx, s.Path(), s.mountDir())
}

func (h *holder) attach(ctx context.Context) error {
	// Unlike Ensure, Start fails during a shutdown, when nothing would take the copy from the kernel again.
	if err := errors.Join(os.MkdirAll(workDir, 0o700), h.node.Units.Ensure(ctx, units.Spec{Name: Unit}), h.node.Units.Start(ctx, Unit)); err != nil {
		return err
	}
	if h.slot == nil {
		s := slot{drbd.Device(h.Order.Record.Slot)}
		if err := os.Mkdir(s.path(""), 0o700); err != nil {
			return fmt.Errorf("a deleted volume still has its device: %w", err)
		}
		h.mu.Lock()
		h.slot = &s
		h.mu.Unlock()
	}
	if err := h.slot.tenancyFile().Save(h.tenancy); err != nil {
		return err
	}
	own, _ := h.Order.Record.Sides(h.Folder)
	h.growth = growth{}
	return h.image.attach(ctx, h.slot.Device, h.Order.Record, *own)
}

func (h *holder) detach(ctx context.Context) error {
	if err := h.slot.vacate(ctx); err != nil {
		return err
	}
	h.mu.Lock()
	h.slot = nil
	h.mu.Unlock()
	return h.node.guard.admit(ctx, h.Folder, drbd.Link{})
}
