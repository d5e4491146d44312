package coordinator

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	format                     = 1
	statePurpose, valuePurpose = "configuration", "configuration value "
	// cachedSize covers the settings and the taints, which each step reads.
	cachedSize = 4 << 10
)

// store seals all that it writes, so that etcd's files alone give no secret away. Its user holds the term's lock.
type store struct {
	keys  *pki.Keyring
	blobs Blobs

	sealed []byte
	opened revision.State
	cache  map[keys.Digest]json.RawMessage
}

func (t *term) load() (datastore.Registry, revision.State, error) {
	registry := t.Registry()
	if !bytes.Equal(registry.Config, t.sealed) {
		plain, err := t.keys.Open(statePurpose, registry.Config)
		if err != nil {
			return registry, revision.State{}, fmt.Errorf("open the configuration: %w", err)
		}
		opened, err := state.Decode[revision.State](format, plain)
		if err != nil {
			return registry, revision.State{}, fmt.Errorf("read the configuration: %w", err)
		}
		t.sealed, t.opened = registry.Config, opened
	}
	return registry, t.opened, nil
}

// blobName is no digest of a value, since a short secret could be guessed from that.
func blobName(s revision.State, digest keys.Digest) string { return s.Fingerprint(string(digest))[:32] }

// values returns those of the named keys, or of all.
func (t *term) values(ctx context.Context, digests keys.Digests, names ...string) (keys.Values, error) {
	values := keys.Values{}
	for name, digest := range digests {
		if digest == revision.OnCard || len(names) > 0 && !slices.Contains(names, name) {
			continue
		}
		value, err := t.value(ctx, digest)
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", name, err)
		}
		values[name] = value
	}
	return values, nil
}

func (t *term) value(ctx context.Context, digest keys.Digest) (json.RawMessage, error) {
	if value, cached := t.cache[digest]; cached {
		return value, nil
	}
	sealed, err := t.blobs.Blob(ctx, blobName(t.opened, digest))
	if err != nil {
		return nil, err
	}
	value, err := t.keys.Open(valuePurpose+string(digest), sealed)
	if err == nil && len(value) <= cachedSize {
		t.remember(digest, value)
	}
	return value, err
}

func (t *term) remember(digest keys.Digest, value json.RawMessage) {
	if t.cache == nil {
		t.cache = map[keys.Digest]json.RawMessage{}
	}
	t.cache[digest] = value
}

// lend lets values be read that are not stored, until its result is called.
func (t *term) lend(values keys.Values) (end func()) {
	for _, value := range values {
		t.remember(keys.DigestOf(value), value)
	}
	return func() {
		for _, value := range values {
			delete(t.cache, keys.DigestOf(value))
		}
	}
}

// seedOf returns a seed with some keys of a configuration, or all, and no token.
func (t *term) seedOf(ctx context.Context, digests keys.Digests, names ...string) (*seed.Seed, error) {
	values, err := t.values(ctx, digests, names...)
	if err != nil {
		return nil, err
	}
	return values.Seed(&seed.Seed{})
}

// commit stores the fresh values that the next state needs, and then that, the queue and the cluster's settings in one write.
func (t *term) commit(ctx context.Context, planned datastore.Registry, before, next revision.State, fresh keys.Values, queue nodeop.Queue) error {
	was, _ := state.Encode(format, before) // No field can fail.
	plain, _ := state.Encode(format, next)
	if next.Number == 0 || bytes.Equal(was, plain) && slices.Equal(queue, planned.Cluster.Queue) {
		return nil
	}
	defer t.lend(fresh)()
	needed := next.Stored()
	for _, value := range fresh {
		if digest := keys.DigestOf(value); needed[digest] {
			sealed, err := t.keys.Seal(valuePurpose+string(digest), value)
			if err == nil {
				err = t.blobs.PutBlob(ctx, blobName(next, digest), sealed)
			}
			if err != nil {
				return fmt.Errorf("store the configuration: %w", err)
			}
		}
	}
	wanted, err := t.seedOf(ctx, next.Shared, keys.Settings...)
	if err != nil {
		return err
	}
	sealed, err := t.keys.Seal(statePurpose, plain)
	if err != nil {
		return err
	}
	stale, ordersChange := false, !slices.Equal(queue, planned.Cluster.Queue)
	err = t.Amend(func(r datastore.Registry) datastore.Change {
		if stale = !bytes.Equal(r.Config, planned.Config) || ordersChange && r.Revision != planned.Revision; stale {
			return datastore.Change{Cluster: r.Cluster}
		}
		if ordersChange {
			r.Cluster.Queue = queue
		}
		if next.InForce() {
			r.Cluster.Settings = settingsFor(r.Cluster.Settings, next, wanted.Config)
		}
		return datastore.Change{Cluster: r.Cluster, Config: sealed}
	})
	if err == nil && stale {
		return datastore.ErrChanged
	}
	if err == nil {
		t.afterCommit(ctx, before, next)
	}
	return err
}

func settingsFor(current cluster.Settings, s revision.State, wanted config.Config) cluster.Settings {
	if current = current.Trusting(nil); s.Open {
		current.TrustedNetworks = nil
	}
	return keys.Changed(current, wanted)
}

// restoreDropped writes back the settings that a leader of the first release drops, since it does not know them.
func (t *term) restoreDropped(ctx context.Context) error {
	_, s, err := t.load()
	if err != nil || !s.InForce() {
		return err
	}
	wanted, err := t.seedOf(ctx, s.Shared, keys.Settings...)
	if err != nil {
		return err
	}
	return t.Amend(func(r datastore.Registry) datastore.Change {
		kept := settingsFor(r.Cluster.Settings, s, wanted.Config)
		r.Cluster.Settings.Ingress, r.Cluster.Settings.TrustedNetworks = kept.Ingress, kept.TrustedNetworks
		return datastore.Change{Cluster: r.Cluster}
	})
}

func reasonFor(r revision.Revision) string {
	return map[revision.Kind]string{
		revision.First: "it is the seed of ", revision.CardEdit: "it is from the card of ", revision.Apply: "it was applied by ", revision.Undo: "it is an undo by ",
	}[r.Kind] + cmp.Or(r.Author, "the cluster")
}

func (t *term) afterCommit(ctx context.Context, before, next revision.State) {
	switch last := next.Last(); {
	case last.Failure != "" && (last.Number != before.Number || last.Failure != before.Last().Failure):
		t.Record(fmt.Sprintf("took back revision %d of the configuration", last.Number), last.Failure)
	case last.Number != before.Number:
		t.Record(fmt.Sprintf("revision %d of the configuration set %s", last.Number, cmp.Or(strings.Join(last.Keys(), ", "), "no key")), reasonFor(last))
	}
	needed, kept := next.Stored(), map[string]bool{}
	if !slices.ContainsFunc(slices.Collect(maps.Keys(before.Stored())), func(digest keys.Digest) bool { return !needed[digest] }) {
		return
	}
	for digest := range needed {
		kept[blobName(next, digest)] = true
	}
	if err := t.blobs.KeepBlobs(ctx, func(name string) bool { return kept[name] }); err != nil {
		slog.Debug("cannot delete values that no revision needs", "error", err) // The next one to go takes them along.
	}
}
