package storage

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror"
	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage/mirror/arbiter"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// syncRequest is what a node tells the leader about its disk.
type syncRequest struct {
	// Stamp is to be recorded, if the record still says After. Without After the node only asks.
	Stamp stamp  `json:"stamp,omitzero"`
	After *stamp `json:"after,omitempty"`
	// Cleared are the PersistentVolumes of deleted claims whose data is out of the way.
	Cleared []string `json:"cleared,omitempty"`
}

// syncAnswer is what the cluster knows about a node's disk.
type syncAnswer struct {
	Owners   []owner `json:"owners,omitempty"`
	Recorded stamp   `json:"recorded,omitzero"`
	// Witnessed is for a sole voter: how far other nodes have seen its disk get.
	Witnessed []stamp `json:"witnessed,omitempty"`
	// Witness is for those other nodes to remember.
	Witness cluster.Witness `json:"witness,omitzero"`
}

// owner is a PersistentVolume that names a folder.
type owner struct {
	Volume string        `json:"volume"`
	Folder string        `json:"folder"`
	Claim  cluster.Claim `json:"claim"`
	// Limit is the size to enforce, if there is one.
	Limit int64 `json:"limit,omitempty"`
	// Bound is true while the claim exists, and Doomed once the data is to go with it.
	Bound  bool `json:"bound,omitempty"`
	Doomed bool `json:"doomed,omitempty"`
	// Unmade is true of a mirrored volume's copy that the node has yet to make.
	Unmade bool `json:"unmade,omitempty"`
}

func ownersOn(node string, volumes []volume, claims []claim) (owners []owner) {
	byUID := map[types.UID]claim{}
	for _, c := range claims {
		byUID[c.uid] = c
	}
	for _, v := range volumes {
		if v.isOn(node) {
			c, exists := byUID[v.claim.UID]
			v.shape.Labels, v.shape.Annotations = c.labels, c.annotations
			whole := owner{Volume: v.name, Folder: v.folder, Claim: v.shape, Limit: v.limit, Bound: v.bound && exists, Doomed: v.doomed}
			if owners = append(owners, copiesOn(node, v.record, whole)...); !mirror.Is(v.folder) {
				owners = append(owners, whole)
			}
		}
	}
	return owners
}

// copiesOn returns what a mirrored volume has on a node: a copy, the local volume that it is made of, and those that it has given up.
func copiesOn(node string, r arbiter.Record, whole owner) (owners []owner) {
	for i, c := range slices.Concat(r.Copies[:], []arbiter.Copy{r.Source}, r.Retired[:]) {
		o := owner{Volume: whole.Volume, Folder: c.Folder, Doomed: whole.Doomed || i > len(r.Copies)}
		if i < len(r.Copies) {
			o.Claim, o.Bound, o.Unmade = whole.Claim, whole.Bound, !c.Made
		}
		if c.Folder != "" && c.Node == node {
			owners = append(owners, o)
		}
	}
	return owners
}

// sync answers a node about its own disk only.
func (k *Keeper) sync(ctx context.Context, caller rpc.Caller, request syncRequest) (answer syncAnswer, _ error) {
	assignment, nodes, err := k.NodeStatuses()
	if err != nil {
		return answer, err
	}
	t, err := k.currentTerm()
	if err != nil {
		return answer, err
	}
	i := slices.IndexFunc(nodes, func(n wire.PeerStatus) bool { return n.ID == caller.ID })
	if i < 0 || len(request.Stamp.Boot) > 64 {
		return answer, rpc.BadRequest("the node is not in the cluster, or its stamp is too long")
	}
	if voters := assignment.Voters(); len(voters) == 1 {
		answer.Witnessed, answer.Witness = t.records.testimony(voters[0].Node, nodes)
		if caller.ID != voters[0].Node {
			answer.Witnessed = nil
		} else if answer.Witness = (cluster.Witness{}); !t.records.has(caller.ID) && slices.ContainsFunc(nodes, mayYetCheckIn) {
			return answer, errors.New("the other nodes have not yet said how far they saw this disk get")
		}
	}
	if answer.Recorded, err = t.records.advance(ctx, caller.ID, request.After, request.Stamp); err != nil {
		return answer, err
	}
	t.cleared.Store(nodes[i].Name, request.Cleared)
	t.deleteDoomed(ctx, nodes)
	answer.Owners = ownersOn(nodes[i].Name, t.volumes.Get(), t.claims.Get())
	return answer, nil
}

// mayYetCheckIn is true of a node that a new leader has not had the time to hear from.
func mayYetCheckIn(n wire.PeerStatus) bool {
	return !n.Live() && time.Since(n.LostAt) < wire.SilentAfter
}
