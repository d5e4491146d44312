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
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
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
