package mirror

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/drbd"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/pool"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	askTimeout = 5 * time.Second
	// mountTimeout is how long the kubelet's call is held. Its own pauses between tries grow to two minutes.
	mountTimeout = 100 * time.Second
)

// Folders are the node's local volumes, of which each copy is one.
type Folders interface {
	Locate(folder string) (path string, _ arbiter.Data)
	// Make has fill write into the new folder, which gets its name once it is whole.
	Make(ctx context.Context, folder string, fill func(dir string) error) error
	// Snapshot has read go through the folder as it is at one moment.
	Snapshot(ctx context.Context, folder string, read func(dir string) error) error
	RoomForNew() int64
	// Refresh has the node ask the leader which volumes it should have.
	Refresh()
}

// Node is each node's part. Without a copy it only waits.
type Node struct {
	Folders Folders
	// Copies are the folders that the node has, or should have.
	Copies  watch.View[[]string]
	Client  *rpc.Client
	Units   *units.Manager
	Self    watch.View[wire.Report]
	Contact watch.View[wire.Contact]

	guard   guard
	mu      sync.Mutex
	holders map[string]*holder
}

// Run leaves the kernel as it is when it ends, so that pods outlast the daemon.
func (n *Node) Run(ctx context.Context) error {
	var holding sync.WaitGroup
	defer holding.Wait()
	hold := func(h *holder) {
		n.mu.Lock()
		defer n.mu.Unlock()
		if n.holders[h.Folder] != nil {
			return
		}
		n.holders[h.Folder] = h
		holding.Go(func() {
			h.run(ctx)
			n.mu.Lock()
			defer n.mu.Unlock()
			delete(n.holders, h.Folder)
		})
	}
	n.mu.Lock()
	n.holders = map[string]*holder{}
	n.mu.Unlock()
	left, _ := filepath.Glob(workDir + "/*") // The pattern is sound.
	for _, dir := range left {
		_ = unmount(dir) // It only takes room until the next boot.
	}
	for _, s := range slotsInUse() {
		if found, exists, _ := s.tenancyFile().Load(); exists {
			hold(&holder{node: n, tenancy: found, slot: &s})
		} else {
			_ = os.Remove(s.path("")) // It was never attached.
		}
	}
	for {
		folders, changed := n.Copies.Watch()
		for _, folder := range folders {
			hold(&holder{node: n, tenancy: tenancy{Folder: folder}})
		}
		pause := time.Hour
		if len(folders) > 0 {
			pause = calmPeriod // A holder may have been ending as its folder came back.
		}
		if !watch.Wait(ctx, pause, changed) {
			return nil
		}
	}
}

func (n *Node) lists(folder string) bool { return slices.Contains(n.Copies.Get(), folder) }

func (n *Node) ask(ctx context.Context, sent message) (order, error) {
	contact := n.Contact.Get()
	if !contact.MayAsk(n.Self.Get()) {
		return order{}, rpc.ErrNotLeader
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	return rpc.Trusted(rpc.Post[order](ctx, n.Client, contact.Leader.String(), wire.RouteReportCopy, sent))
}

// Routes returns those that the leader calls.
func (n *Node) Routes(keys *pki.Keyring) map[string]http.Handler {
	return map[string]http.Handler{"GET " + wire.RouteOfferCopy: rpc.FullOnly(keys, rpc.Query(keys, n.offer))}
}

// offer returns the room for a further copy. It is also the hint that there may be one to make.
func (n *Node) offer(ctx context.Context, _ rpc.Caller, _ url.Values) (int64, error) {
	if !drbd.Available(ctx) {
		return 0, rpc.BadRequest("its kernel has no DRBD")
	}
	n.Folders.Refresh()
	return n.Folders.RoomForNew(), nil
}

// find returns the holder of a folder, or of the copy that a volume's record has on this node.
func (n *Node) find(name string) (found *holder, v arbiter.View) {
	n.mu.Lock()
	holders := slices.Collect(maps.Values(n.holders))
	n.mu.Unlock()
	for _, h := range holders {
		h.mu.Lock()
		view := h.view
		h.mu.Unlock()
		if own, _ := view.Record.Sides(h.Folder); h.Folder == name || own != nil && HandleOf(h.Folder) == name {
			return h, view
		}
	}
	return nil, v
}

// Mount returns where a volume's data is, once this node may write to it.
func (n *Node) Mount(ctx context.Context, handle string) (path string, err error) {
	ctx, cancel := context.WithTimeout(ctx, mountTimeout)
	defer cancel()
	for live := true; live; live = watch.Wait(ctx, lookPeriod) {
		err = errors.New("this node has no copy of the volume, or has not heard from the control plane")
		if h, _ := n.find(handle); h != nil {
			if path, err = h.claim(); err == nil {
				return path, nil
			}
		}
	}
	return "", err
}

func (h *holder) claim() (path string, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.askedAt = time.Now()
	own, peer := h.view.Record.Sides(h.Folder)
	switch v := h.view; {
	case own == nil || !own.Current || v.State.Disk.Broken():
		return "", errors.New("this node's copy of the volume is not current; `nodeinit doctor` says more")
	case v.Mounted:
		return filepath.Join(h.slot.mountDir(), pool.DataName), nil
	case v.State.PeerPrimary:
		return "", fmt.Errorf("the volume is in use on %s, and only one node can write to it", peer.Node)
	case v.Data != arbiter.Present:
		return "", cmp.Or(h.problem, errors.New("the volume's data is not on this node yet, or is lost; `nodeinit doctor` says more"))
	}
	return "", cmp.Or(h.problem, errors.New("the volume waits for its other copy, or for the control plane; `nodeinit doctor` says more"))
}

// Use returns the figures of a volume that is mounted here.
func (n *Node) Use(handle string) (used, available, size int64, _ error) {
	_, v := n.find(handle)
	if !v.State.Primary {
		return 0, 0, 0, errors.New("the volume is not mounted on this node")
	}
	var stat unix.Statfs_t
	err := unix.Statfs(slot{drbd.Device(v.Record.Slot)}.mountDir(), &stat)
	block := uint64(stat.Frsize)
	return int64((stat.Blocks - stat.Bfree) * block), int64(stat.Bavail * block), int64(stat.Blocks * block), err
}

// Capture has read go through a volume as it is at one moment. The name is its handle, or the folder of a copy that has no record.
func (n *Node) Capture(ctx context.Context, name string, read func(ctx context.Context, dir string) error) error {
	check := func() (folder string, _ error) {
		h, v := n.find(name)
		if own, _ := v.Record.Sides(v.Folder); h == nil || own != nil && (!own.Current || !v.State.Disk.Usable() || v.Record.Blank) {
			return "", errors.New("this node has no current copy of the volume")
		}
		return h.Folder, nil
	}
	folder, err := check()
	if err != nil {
		return err
	}
	if _, v := n.find(name); v.Mounted && !v.State.Frozen {
		slot{drbd.Device(v.Record.Slot)}.flush(ctx, time.Minute)
	}
	taken := time.Now()
	return n.Folders.Snapshot(ctx, folder, func(dir string) error {
		// A catch-up may have begun meanwhile.
		watch.Wait(ctx, 2*lookPeriod)
		if _, err := check(); err != nil {
			return err
		}
		if err := os.MkdirAll(workDir, 0o700); err != nil {
			return err
		}
		return image(dir).read(ctx, taken, read)
	})
}
