package nodekeys

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"net/netip"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// news is what a node remembers beyond a leader's word.
type news struct {
	leader netip.Addr
	epoch  int64
	digest string
}

// publish writes plain JSON, which image/upstream reads.
func (k *Keeper) publish(revoked cluster.Revocations) error {
	text, _ := json.Marshal(revoked.Holders) // No field can fail.
	return state.WriteFile(k.RevokedPath, text, 0o600)
}

// Memory has, by cluster, whom the node has known to be shut out. No restore takes that back.
func (k *Keeper) Memory() watch.View[map[string]cluster.Revocations] { return &k.memory }

// Remember is the route by which the operator, or another node with the full token, adds to that.
func (k *Keeper) Remember(_ context.Context, _ rpc.Caller, m wire.Memory) (none struct{}, _ error) {
	if err := k.LearnFormer(m.Former); err != nil {
		return none, rpc.BadRequest("%v", err)
	}
	return none, k.remember(m.ClusterID, m.Revoked)
}

func (k *Keeper) remember(clusterID string, revoked cluster.Revocations) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	known := k.memory.Get()
	if known[clusterID].Covers(revoked) {
		return nil
	}
	next := map[string]cluster.Revocations{}
	maps.Copy(next, known)
	next[clusterID] = known[clusterID].Merge(revoked)
	k.memory.Set(next) // A full disk must not keep it from the leader.
	return k.Home.RevokedFile().Save(next)
}

// shareMemory notes the leader's word, and tells it what that lacks. A worker token's word would let it shut anybody out.
func (k *Keeper) shareMemory(ctx context.Context, a wire.Assignment, leader netip.Addr) error {
	if !k.Keys.IsFull() {
		return nil
	}
	if err := k.remember(a.ClusterID, a.Revoked); err != nil {
		return err
	}
	known := k.memory.Get()[a.ClusterID]
	next := news{leader, a.ClusterEpoch.Number, known.Digest()}
	if a.Revoked.Covers(known) || k.told == next {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, k.Slowness.Stretch(callTimeout))
	defer cancel()
	_, err := rpc.Post[struct{}](ctx, k.Client, leader.String(), wire.RouteRemember, wire.Memory{ClusterID: a.ClusterID, Revoked: known})
	if refusal, is := errors.AsType[*rpc.Refusal](err); err == nil || is && refusal.Status == http.StatusNotFound { // The first release has no such route.
		k.told, err = next, nil
	}
	return err
}
