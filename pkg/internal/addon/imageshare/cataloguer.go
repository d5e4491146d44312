package imageshare

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"sync"
	"time"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/images"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	maxSyncSize = 256 << 10
	// tidyPeriod is how soon a node that has fallen silent stops counting as a holder.
	tidyPeriod = 10 * time.Second
	// verifyPause keeps the question about a private image, or a tag that has moved on, within any registry's limit.
	verifyPause   = time.Hour
	verifyTimeout = 20 * time.Second
	verifyAtOnce  = 4
)

type store interface {
	Images(context.Context) ([]wire.ImageRecord, error)
	PutImage(context.Context, wire.ImageRecord) error
	DeleteImage(context.Context, wire.ImageRecord) error
}

// cataloguer is the leader's part.
type cataloguer struct {
	store      store
	nodes      func() (wire.Assignment, []wire.PeerStatus, error)
	registries *registry.Client
	shared     *watch.Value[[]wire.SharedImage]

	changes watch.Value[uint64]
	mu      sync.Mutex
	// known is nil unless the node leads.
	known *catalogue
}

func (c *cataloguer) lead(ctx context.Context, _ *leader.Term) error {
	records, err := c.store.Images(ctx)
	for ; err != nil; records, err = c.store.Images(ctx) {
		if slog.Warn("cannot read the records of images", "error", err); !watch.Wait(ctx, 5*time.Second) {
			return nil
		}
	}
	known := newCatalogue()
	for _, record := range records {
		known.recordsLike(record)[record.Name] = record
	}
	c.begin(&known)
	defer c.shared.Set(nil)
	defer c.begin(nil)
	var verifying sync.WaitGroup
	defer verifying.Wait()
	verifying.Go(func() { c.keepVerifying(ctx) })
	for {
		_, changed := c.changes.Watch()
		_ = c.with(func(nodes []wire.PeerStatus) error { return c.tidy(ctx, nodes) }) // It is tried again.
		if !watch.Wait(ctx, tidyPeriod, changed) || !watch.Wait(ctx, 250*time.Millisecond) {
			return nil
		}
	}
}

func (c *cataloguer) begin(known *catalogue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = known
}

func (c *cataloguer) with(use func([]wire.PeerStatus) error) error {
	_, nodes, err := c.nodes()
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.known == nil {
		return rpc.ErrNotLeader
	}
	return use(nodes)
}

// withCaller refuses a machine that has the token and has not joined.
func (c *cataloguer) withCaller(caller rpc.Caller, use func(wire.PeerStatus, []wire.PeerStatus) error) error {
	return c.with(func(nodes []wire.PeerStatus) error {
		i := slices.IndexFunc(nodes, func(n wire.PeerStatus) bool { return n.ID == caller.ID })
		if i < 0 {
			return rpc.BadRequest("the node is not in the cluster")
		}
		return use(nodes[i], nodes)
	})
}

func (c *cataloguer) tidy(ctx context.Context, nodes []wire.PeerStatus) error {
	members := map[cluster.NodeID]bool{}
	for _, node := range nodes {
		members[node.ID] = true
	}
	maps.DeleteFunc(c.known.held, func(id cluster.NodeID, _ []wire.HeldImage) bool { return !members[id] })
	c.shared.Set(c.known.shared(nodes))
	for _, record := range c.known.obsolete(nodes) {
		if err := c.store.DeleteImage(ctx, record); err != nil {
			return err
		}
		delete(c.known.recordsLike(record), record.Name)
	}
	return nil
}

func (c *cataloguer) put(ctx context.Context, record wire.ImageRecord) error {
	if reflect.DeepEqual(c.known.recordsLike(record)[record.Name], record) {
		return nil
	}
	if err := c.store.PutImage(ctx, record); err != nil {
		return err
	}
	c.known.recordsLike(record)[record.Name] = record
	c.changes.Update(func(n *uint64) { *n++ })
	return nil
}

func (c *cataloguer) sync(ctx context.Context, caller rpc.Caller, body io.Reader) (answer syncAnswer, _ error) {
	var request syncRequest
	if err := json.NewDecoder(io.LimitReader(body, maxSyncSize)).Decode(&request); err != nil || len(request.Held) > maxHeld {
		return answer, rpc.BadRequest("the list of images is unreadable or too long")
	}
	held := slices.DeleteFunc(request.Held, func(image wire.HeldImage) bool { return !isSound(image.Name, image.Target) })
	err := c.withCaller(caller, func(node wire.PeerStatus, _ []wire.PeerStatus) error {
		if before, reported := c.known.held[node.ID]; !reported || !reflect.DeepEqual(before, held) {
			c.known.held[node.ID] = held
			c.changes.Update(func(n *uint64) { *n++ })
		}
		for _, record := range c.known.unrecorded(node) {
			if err := c.put(ctx, record); err != nil {
				return err
			}
		}
		answer = c.known.differences(node)
		return nil
	})
	return answer, err
}

func isSound(name string, target ocispec.Descriptor) bool {
	full, _ := registry.FullName(name) // It is empty then.
	return name != "" && full == name && target.Digest.Validate() == nil
}

func (c *cataloguer) locate(_ context.Context, caller rpc.Caller, query url.Values) (found wire.ImageWhereabouts, _ error) {
	err := c.withCaller(caller, func(node wire.PeerStatus, nodes []wire.PeerStatus) error {
		found = c.known.whereabouts(query.Get("image"), node, nodes)
		return nil
	})
	return found, err
}

// record takes an import, or its removal.
func (c *cataloguer) record(ctx context.Context, _ rpc.Caller, record wire.ImageRecord) (none struct{}, err error) {
	if record.Name, err = registry.FullName(record.Name); err != nil {
		return none, rpc.BadRequest("%v", err)
	}
	return none, c.with(func([]wire.PeerStatus) error { return c.put(ctx, c.known.merged(record)) })
}

func (c *cataloguer) list(context.Context, rpc.Caller, url.Values) (lines []api.ListedImage, _ error) {
	err := c.with(func(nodes []wire.PeerStatus) error {
		lines = c.known.listing(nodes)
		return nil
	})
	return lines, err
}

// keepVerifying asks the registries about the images that nodes have pulled, for the time when they cannot be reached.
func (c *cataloguer) keepVerifying(ctx context.Context) {
	for askedAt := (map[string]time.Time{}); ; {
		_, changed := c.changes.Watch()
		var due []wire.HeldImage
		_ = c.with(func(nodes []wire.PeerStatus) error { // It fails only as the term ends.
			due = c.known.unverified(nodes)
			return nil
		})
		maps.DeleteFunc(askedAt, func(_ string, at time.Time) bool { return time.Since(at) > verifyPause })
		var asking errgroup.Group
		asking.SetLimit(verifyAtOnce)
		for _, image := range due {
			if askedAt[keyOf(image)].IsZero() {
				askedAt[keyOf(image)] = time.Now()
				asking.Go(func() error { return c.verify(ctx, image) })
			}
		}
		if err := asking.Wait(); err != nil {
			slog.Debug("an image cannot be had without its registry", "error", err)
		}
		if !watch.Wait(ctx, verifyPause/4, changed) {
			return
		}
	}
}

// verify records a name if its registry gives it to any pod, and agrees with the node on what it stands for.
func (c *cataloguer) verify(ctx context.Context, image wire.HeldImage) error {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	remote, err := c.registries.Resolve(ctx, image.Name, registry.Login{})
	if err != nil || remote.Target.Digest != image.Target.Digest {
		return err
	}
	record := wire.ImageRecord{Name: image.Name, NeedsLogin: c.registries.HasLogin(image.Name), Targets: map[platform.Platform]ocispec.Descriptor{}}
	for _, node := range platform.Ours {
		record.Targets[node] = images.Plain(remote.Target)
	}
	return c.with(func([]wire.PeerStatus) error { return c.put(ctx, record) })
}
