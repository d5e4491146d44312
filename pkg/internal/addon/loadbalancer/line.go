package loadbalancer

import (
	"bytes"
	"crypto/sha256"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// standbys is how many nodes watch an address. The others in line only keep one that they have.
const standbys = 3

// candidate is a node that takes traffic.
type candidate struct {
	id       cluster.NodeID
	name     string
	lan      []netip.Prefix
	cordoned bool
}

func candidates(nodes []corev1.Node, nodeStatuses []wire.PeerStatus) (all []candidate) {
	for _, node := range nodes {
		_, excluded := node.Labels[corev1.LabelNodeExcludeBalancers]
		ready := kube.ReadyCondition(node).Status == corev1.ConditionTrue
		i := slices.IndexFunc(nodeStatuses, func(seen wire.PeerStatus) bool { return seen.Name == node.Name && seen.Live() })
		if i >= 0 && ready && !excluded {
			all = append(all, candidate{nodeStatuses[i].ID, node.Name, nodeStatuses[i].LAN, node.Spec.Unschedulable})
		}
	}
	return all
}

// narrow leaves as an address's holders the nodes that serve one more of the Services that share it.
func narrow(holders map[netip.Addr][]candidate, address netip.Addr, able []candidate, serves func(name string) bool) {
	if _, seen := holders[address]; !seen {
		holders[address] = slices.Clone(able)
	}
	holders[address] = slices.DeleteFunc(holders[address], func(n candidate) bool { return !serves(n.name) })
}

// lineFor orders the nodes that may hold an address, differently for each address. A cordoned
// node is about to go down, and is in line only if no other is.
func lineFor(address netip.Addr, nodes []candidate) []candidate {
	line := slices.DeleteFunc(slices.Clone(nodes), func(n candidate) bool { return !cluster.AnyContains(n.lan, address) })
	if slices.ContainsFunc(line, func(n candidate) bool { return !n.cordoned }) {
		line = slices.DeleteFunc(line, func(n candidate) bool { return n.cordoned })
	}
	lot := func(n candidate) []byte {
		sum := sha256.Sum256([]byte(address.String() + string(n.id)))
		return sum[:]
	}
	slices.SortFunc(line, func(a, b candidate) int { return bytes.Compare(lot(a), lot(b)) })
	return line
}
