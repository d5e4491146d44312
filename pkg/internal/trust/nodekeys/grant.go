package nodekeys

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"io"
	"net/http"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Routes returns those of a node with the full token.
func (k *Keeper) Routes() map[string]http.Handler {
	return map[string]http.Handler{
		"POST " + wire.RouteRemember: rpc.FullOnly(k.Keys, rpc.Intake(k.Keys, func(ctx context.Context, caller rpc.Caller, body io.Reader) (struct{}, error) {
			var m wire.Memory
			if err := json.NewDecoder(io.LimitReader(body, largestMemory)).Decode(&m); err != nil {
				return struct{}{}, rpc.BadRequest("unreadable message: %v", err)
			}
			return k.Remember(ctx, caller, m)
		})),
		"POST " + wire.RouteTokens: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			grant, err := k.grant(*r.TLS, r.Body)
			rpc.Reply(w, grant, err)
		}),
	}
}

// largestMemory is what etcd takes in one value, and far more than ten thousand revocations.
const largestMemory = 1 << 20

// MayCatchUp reports whether a node is told anything that proves only its own key.
func (k *Keeper) MayCatchUp(id cluster.NodeID) bool {
	_, due := k.due(id)
	return due || k.Assignment.Get().Revoked.Removes(id)
}

// due reports whether a node gets the newest token by its key, and which kind. That is the leader's to
// say. Others serve only the members of etcd, without whose votes there may be no leader.
func (k *Keeper) due(id cluster.NodeID) (full, due bool) {
	if awaited, leads := k.Leading(); leads {
		full, due = awaited[id]
		return full, due
	}
	stored := k.Stored()
	_, member := k.Assignment.Get().MemberOn(id)
	return true, member && (stored.Awaited[id] || slices.Contains(stored.Confirmed, id))
}

func (k *Keeper) grant(connection tls.ConnectionState, body io.Reader) (grant wire.TokenGrant, _ error) {
	id, err := pki.IDOf(connection)
	var request wire.TokenRequest
	if err = cmp.Or(err, json.NewDecoder(io.LimitReader(body, 1<<10)).Decode(&request)); err != nil {
		return grant, rpc.BadRequest("unreadable message: %v", err)
	}
	// Read first, these are never newer than those that the caller is judged for.
	tokens, forWorkers, newest := k.Stored(), k.Keys.WorkerTokens(), k.Keys.Standing().Get().Token
	assignment := k.Assignment.Get()
	full, due := k.due(id)
	if peer, _ := k.Keys.Identify(connection); peer.Token == newest {
		full, due = peer.Full, true
	}
	switch {
	case assignment.Revoked.Removes(id):
		grant.Removed = true
	case !due:
		return grant, &rpc.Refusal{Status: http.StatusForbidden, Reason: "the cluster has replaced this token, and does not await the caller"}
	case full:
		grant.Tokens, grant.Confirmed = tokens.Tokens, tokens.Confirmed
	default:
		grant.Tokens = forWorkers
	}
	if grant.Endorsement, err = k.Keys.Endorse(request.Signer, grant.Statement(assignment.ClusterID, id)); err != nil {
		return wire.TokenGrant{}, rpc.BadRequest("%v", err)
	}
	return grant, nil
}

// CutOver drops the old token for the operator's new one, once the call that ctx belongs to has ended.
func (k *Keeper) CutOver(ctx context.Context, order wire.RotateOrder) error {
	if !slices.Contains(order.Confirmed, k.Self.Get().ID) {
		return rpc.BadRequest("this node is not among those to keep")
	}
	all := slices.DeleteFunc(slices.Clone(k.Stored().All), func(token string) bool { return token == order.Token })
	next := datadir.Tokens{Tokens: pki.Tokens{All: append(all, order.Token), Phase: pki.Alone}.WithFormer(order.Former), Confirmed: order.Confirmed}
	if _, err := k.check(next.Tokens); err != nil {
		return rpc.BadRequest("%v", err)
	}
	context.AfterFunc(ctx, func() { k.cut.Set(&Cut{next}) })
	return nil
}
