// Package arbiter decides who may write to a mirrored volume. It has no clock, disk or socket.
//
// While the two copies are connected, DRBD lets one be primary, and acknowledges a write once both have it. When they are
// not, it freezes the primary and promotes neither. The record in etcd then lets one go on, and only a current one:
//
//   - A copy goes on alone only on the answer to its own request, which is stored first, and makes the other outdated.
//   - An outdated copy is current again only on the word of the current one, given under the latest record.
//   - A frozen primary that is outdated has its pods killed before it thaws, or they would hear that their writes succeeded.
package arbiter

import "github.com/nodeinit/nodeinit/pkg/internal/cluster"

// Copy is one of a volume's two. The zero Copy is none.
type Copy struct {
	// Folder is its name among its node's volumes. No other copy ever has it.
	Folder string         `json:"folder"`
	Node   string         `json:"node"`
	NodeID cluster.NodeID `json:"nodeID,omitempty"`
	// Current is true if it has every write that was acknowledged. One copy always is.
	Current bool `json:"current,omitempty"`
	// Made is false until its node has reported the folder. From then on it is never made again.
	Made bool `json:"made,omitempty"`
	// Spoiled is true if DRBD could not tell what it lacks. It never connects again, and is replaced.
	Spoiled bool `json:"spoiled,omitempty"`
	// Heard is the last epoch in which it has said what record it knows.
	Heard int64 `json:"heard,omitempty"`
}

// Record is what etcd holds about a volume.
type Record struct {
	// Serial grows with each change.
	Serial int64 `json:"serial"`
	// Epoch is the cluster's at that change. In a later one, etcd may have gone back in time.
	Epoch  int64   `json:"epoch,omitempty"`
	Copies [2]Copy `json:"copies"`
	// User is the folder of the copy that last said it was primary. It steers pods, and no safety rests on it.
	User string `json:"user,omitempty"`
	// SplitAt is when a copy last became outdated, in Unix time. It is only shown.
	SplitAt int64 `json:"splitAt,omitempty"`
	// Blank is true until a file system has been mounted.
	Blank bool `json:"blank,omitempty"`
	// Lineage names DRBD's metadata. It changes when a copy is declared to be the volume, whatever DRBD thought of it.
	Lineage int64 `json:"lineage"`

	// Size is the claim's. Slot gives the volume its port and its device, on every node.
	Size int64 `json:"size"`
	Slot int   `json:"slot"`
	// Source is the local volume that the first copy is made of. It is kept until there are two.
	Source Copy `json:"source,omitzero"`
	// Retired are the last folders that were given up, for their nodes to put in the trash.
	Retired [4]Copy `json:"retired,omitzero"`
}

// Sides returns the copy in a folder and the other one, or nil twice.
func (r *Record) Sides(folder string) (own, peer *Copy) {
	for i := range r.Copies {
		if folder != "" && r.Copies[i].Folder == folder {
			return &r.Copies[i], &r.Copies[1-i]
		}
	}
	return nil, nil
}

// Homes returns the nodes on which a pod could have the volume now.
func (r Record) Homes() (nodes []string) {
	if user, _ := r.Sides(r.User); user != nil && user.Current {
		return []string{user.Node}
	}
	for _, c := range r.Copies {
		if c.Current {
			nodes = append(nodes, c.Node)
		}
	}
	return nodes
}

// Nodes returns those that have a copy, whatever its state.
func (r Record) Nodes() (nodes []string) {
	for _, c := range r.Copies {
		if c.Folder != "" {
			nodes = append(nodes, c.Node)
		}
	}
	return nodes
}

func (r *Record) retire(c *Copy) {
	if c.Folder != "" {
		copy(r.Retired[1:], r.Retired[:])
		r.Retired[0], *c = Copy{Folder: c.Folder, Node: c.Node, NodeID: c.NodeID}, Copy{}
	}
}

// Replace gives up the copy beside one that is kept, for a new one or for none.
func (r Record) Replace(kept string, with Copy) Record {
	own, peer := r.Sides(kept)
	r.retire(peer)
	*peer = Copy{Folder: with.Folder, Node: with.Node, NodeID: with.NodeID, Heard: own.Heard}
	if r.User != kept {
		r.User = ""
	}
	r.Serial++
	return r
}

// Declare makes one copy the volume, and gives up all others. It is the operator's word, since writes may be lost by it.
func (r Record) Declare(chosen Copy, epoch int64) Record {
	for i := range r.Copies {
		if r.Copies[i].Folder != chosen.Folder {
			r.retire(&r.Copies[i])
		}
	}
	chosen.Current, chosen.Made, chosen.Spoiled, chosen.Heard = true, true, false, epoch
	r.Copies, r.User, r.Blank, r.Epoch = [2]Copy{chosen}, "", false, epoch
	r.Serial++
	r.Lineage = r.Serial
	return r
}
