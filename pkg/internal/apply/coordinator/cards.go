package coordinator

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	// largestMessage holds a seed's 16 MiB of files in base64, and as much again of other keys.
	largestMessage = 48 << 20
	// These bound what holders of a worker token can put into etcd.
	largestFromWorker, largestStateForWorkers = 256 << 10, 1 << 20
)

// Routes returns those of the management API.
func (c *Coordinator) Routes() map[string]http.Handler {
	return map[string]http.Handler{
		"POST " + wire.RouteCard:         rpc.Intake(c.Keys, c.TakeCard),
		"GET " + wire.RouteConfig:        rpc.Query(c.Keys, c.Document),
		"POST " + wire.RouteApply:        rpc.FullOnly(c.Keys, rpc.Intake(c.Keys, c.Apply)),
		"GET " + wire.RouteShowConfig:    rpc.FullOnly(c.Keys, rpc.Query(c.Keys, c.Show)),
		"GET " + wire.RouteConfigHistory: rpc.FullOnly(c.Keys, rpc.Query(c.Keys, c.History)),
	}
}

func decode[T any](body io.Reader, limit int64) (message T, _ error) {
	if err := json.NewDecoder(io.LimitReader(body, limit)).Decode(&message); err != nil {
		return message, rpc.BadRequest("the message is unreadable, or larger than %d KiB: %v", limit>>10, err)
	}
	return message, nil
}

// readCard returns a card whose digests are those of its values, which a node could run with.
func readCard(body io.Reader, full bool) (card revision.Card, _ *seed.Seed, err error) {
	limit := int64(largestFromWorker)
	if full {
		limit = largestMessage
	}
	if card, err = decode[revision.Card](body, limit); err != nil {
		return card, nil, err
	}
	maps.DeleteFunc(card.Values, func(name string, value json.RawMessage) bool {
		return keys.Named(name).Name == "" || !full && len(value) > revision.LargestFromWorker
	})
	if card.Edited == nil {
		card.Edited = keys.Digests{}
	}
	claimed := card.Digests
	card.Digests = card.Values.Digests()
	for _, key := range keys.All {
		if digest := claimed[key.Name]; !full && card.Values[key.Name] == nil && len(digest) == len(keys.DigestOf([]byte{})) {
			card.Digests[key.Name] = digest
		}
	}
	parsed, err := card.Values.Seed(&seed.Seed{})
	if err != nil {
		return card, nil, rpc.BadRequest("%v", err)
	}
	return card, parsed, nil
}

// TakeCard hears what a node's card says: once as it joins, and again after an edit.
func (c *Coordinator) TakeCard(ctx context.Context, caller rpc.Caller, body io.Reader) (none struct{}, _ error) {
	t, err := c.term()
	if err != nil {
		return none, err
	}
	card, parsed, err := readCard(body, caller.Full)
	if err != nil {
		return none, err
	}
	if err := t.takeCard(ctx, caller, card, parsed.Config); err != nil {
		return none, err
	}
	return none, t.step(ctx)
}

func (t *term) takeCard(ctx context.Context, caller rpc.Caller, card revision.Card, asked config.Config) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	registry, before, err := t.load()
	if err != nil {
		return err
	}
	nodes := t.nodes(registry)
	i := slices.IndexFunc(nodes, func(n revision.Node) bool { return n.ID == caller.ID && n.Full == caller.Full })
	switch {
	case i < 0:
		return errors.New("the node has not checked in")
	case before.Number == 0 && !nodes[i].Leads:
		return errors.New("the leader has yet to make the first revision")
	case !caller.Full && len(registry.Config) > largestStateForWorkers:
		return errors.New("the configuration has no room for more that workers' cards say")
	}
	s, fresh, now := before, card.Values, revision.Revision{Time: time.Now(), Author: nodes[i].Name}
	holder := revision.Holder{ID: caller.ID, Name: nodes[i].Name, Full: caller.Full, Votes: nodes[i].Voter}
	if s.Number == 0 {
		first, err := card.Values.WithSettings(registry.Cluster.Settings)
		if err != nil {
			return err
		}
		s, fresh = revision.Begin(revision.State{
			Salt: rand.Text(), Shared: first.Digests(), InitialNodes: card.InitialNodes, Open: registry.Cluster.Settings.TrustsEveryone(),
		}, now), keys.Values{}
		maps.Copy(fresh, card.Values)
		for name, value := range first {
			fresh["first "+name] = value
		}
	}
	if !s.Knows(caller.ID, caller.Full) {
		_, hadOtherToken := s.Machines[caller.ID]
		s = s.Join(holder, card)
		if s.Taints[holder.Name], err = t.taintsAtJoining(ctx, s, holder, card); err != nil {
			return err
		}
		maps.DeleteFunc(s.Taints, func(_ string, taints []string) bool { return len(taints) == 0 })
		if hadOtherToken || !card.Veteran {
			card.Edited = keys.Digests{} // What a card brings along is no edit.
		}
		// A release or a backup from before the firewall has dropped this key.
		if card.Veteran && caller.Full && registry.Cluster.Settings.TrustsEveryone() && asked.TrustedNetworks != nil {
			card.Edited[keys.TrustedNetworks] = ""
		}
	}
	if len(card.Edited) > 0 {
		if s.Rollout != nil {
			return fmt.Errorf("revision %d is being rolled out, and the edit comes after it", s.Number)
		}
		s = s.Edit(holder, card, asked.ControlPlanes < registry.Cluster.Settings.ControlPlanes, now)
	}
	return t.commit(ctx, registry, before, s, fresh, registry.Cluster.Queue)
}

// Document answers a node about itself only. One with a worker token gets nothing that is the control plane's.
func (c *Coordinator) Document(ctx context.Context, caller rpc.Caller, _ url.Values) (document revision.Document, _ error) {
	t, err := c.term()
	if err != nil {
		return document, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	_, s, err := t.load()
	if err != nil {
		return document, err
	}
	if !s.Knows(caller.ID, caller.Full) {
		return document, errors.New("the leader has not heard what the node's card says")
	}
	effective := s.Effective(caller.ID)
	for _, key := range keys.All {
		if effective[key.Name] == revision.OnCard {
			document.OnCard = append(document.OnCard, key.Name)
		}
		if own, has := s.Machines[caller.ID].Own[key.Name]; has && own != revision.Silent {
			document.Own = append(document.Own, key.Name)
		}
	}
	document.Digest = s.Target(caller.ID)
	document.Values, err = t.values(ctx, effective)
	return document, err
}
