package rotator

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/rotation"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Routes returns those of the management API.
func (r *Rotator) Routes() map[string]http.Handler {
	return map[string]http.Handler{"POST " + wire.RouteRotate: rpc.FullOnly(r.Keys, rpc.Intake(r.Keys, r.rotate))}
}

// largestOrder has room for the IDs of as many nodes as a cluster takes.
const largestOrder = 1 << 20

// rotate returns once the order is stored. Giving the same again does no harm, and brings the token to a leader that lacks it.
func (r *Rotator) rotate(ctx context.Context, _ rpc.Caller, body io.Reader) (none struct{}, _ error) {
	var order wire.RotateOrder
	if err := json.NewDecoder(io.LimitReader(body, largestOrder)).Decode(&order); err != nil {
		return none, rpc.BadRequest("unreadable message: %v", err)
	}
	rpc.Audit(ctx, order.Audit)
	r.ordering.Lock()
	defer r.ordering.Unlock()
	var id pki.TokenID
	if !order.DryRun {
		next, err := pki.NewKeyring(r.Keys.Cluster(), order.Token)
		if err != nil || !next.IsFull() {
			return none, rpc.BadRequest("the new token is no full token")
		}
		own := r.Keys.Standing().Get()
		if id = next.Signer(); r.Keys.Has(id) && id != own.Token {
			return none, rpc.BadRequest("the cluster has had that token before")
		} else if id == own.Token && own.Phase == pki.Alone {
			return none, nil
		}
	}
	if order.Stolen && !order.DryRun {
		return none, r.Keeper.CutOver(ctx, order)
	}
	t, err := r.Leader.CurrentTerm()
	if err != nil {
		return none, err
	}
	registry := t.Registry()
	if s := registry.Trust.Rotation; id != "" && s.Token == id {
		if r.Keys.Has(id) {
			return none, nil
		}
		return none, r.Keeper.Hold(order.Token, order.Former)
	}
	if err := checkMoment(registry, t.NodeStatuses(registry), order.Stolen); err != nil || order.DryRun {
		return none, err
	}
	return none, r.start(t, order)
}

// start stores the record before the token. One without the other can be ordered again, whereas a voter
// with a token that the record lacks would wait for ever to start its API server.
func (r *Rotator) start(t *leader.Term, order wire.RotateOrder) error {
	own := r.Keys.Tokens()
	if own.Phase > pki.Held && own.Phase < pki.Alone && t.Registry().Trust.Rotation.Step != rotation.Trust {
		return errors.New("the leader has yet to drop the last token: try again")
	}
	next, err := pki.KeyringOf(r.Keys.Cluster(), own.Holding(order.Token).WithFormer(order.Former))
	if err != nil {
		return rpc.BadRequest("%v", err)
	}
	sealed, err := next.SealFormer()
	if err != nil {
		return err
	}
	slog.Info("rotating the cluster's keys", "step", string(rotation.Trust))
	err = t.Amend(func(now datastore.Registry) datastore.Change {
		trust := now.Trust
		trust.Rotation = trust.Rotation.Begin(next.Standing().Get(), everyNode(now, func(cluster.NodeID) bool { return true }))
		return withFormer(now, datastore.Change{Cluster: now.Cluster, Trust: &trust}, sealed)
	})
	if err != nil {
		return err
	}
	return r.Keeper.Hold(order.Token, order.Former)
}

// checkMoment lets a theft wait for nothing but nodes that could not follow at all.
func checkMoment(r datastore.Registry, nodes []wire.PeerStatus, stolen bool) error {
	if i := slices.IndexFunc(r.Nodes, datastore.NodeRecord.IsOfFirstRelease); i >= 0 {
		return rpc.BadRequest("%s runs a release that cannot replace its keys: upgrade it or remove it first", r.Nodes[i].Name)
	}
	s, upgrade := r.Trust.Rotation, r.Cluster.Rollout
	// A rotation that has only begun can give way to another, if its token went with the leader that took it.
	lost := s.Step == rotation.Trust && !slices.ContainsFunc(nodes, func(n wire.PeerStatus) bool { return n.Keys.Token == s.Token })
	unready := slices.IndexFunc(nodes, func(n wire.PeerStatus) bool { return n.LocalMember.PeerName != "" && !n.APIReady })
	switch {
	case stolen:
	case s.Step != rotation.Done && !lost:
		return rpc.BadRequest("the cluster is still going over to another token than this seed's: use the seed's folder that has it, or wait")
	case upgrade.Active && upgrade.Halted == "":
		return rpc.BadRequest("the cluster is on its way to %s; wait for that", upgrade.Release.Version)
	case unready >= 0 && !lost:
		return fmt.Errorf("the API server of %s is not ready, and a rotation restarts each in turn: mend that first", nodes[unready].Name)
	}
	return nil
}
