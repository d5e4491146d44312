package controlplane

import (
	"net/netip"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/datastore"
)

// judgeTurn is well over the 5 s for which etcd wants its links to have been up.
const judgeTurn = 15 * time.Second

// judge chooses the voter that is asked to add or remove a member: this node's, and if it keeps refusing, each in turn.
// A member decides by its own links, and can take a working peer for inactive until that
// reconnects: one send to the peer's old address, failing after the new streams are up, is enough.
func judge(refusedFor time.Duration, others []netip.Addr) netip.Addr {
	turn := int(refusedFor/judgeTurn) % (len(others) + 1)
	if turn == 0 {
		return datastore.Local()
	}
	return others[turn-1]
}
