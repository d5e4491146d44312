package api

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery/beacon"
	"github.com/nodeinit/nodeinit/pkg/internal/status/distress"
)

// surveyTimeout bounds each question of a survey.
const surveyTimeout = 4 * time.Second

// Survey is all that can be heard of a cluster from this machine.
type Survey struct {
	// Status has no nodes if none answered.
	Status
	// Strays are machines that cannot be asked with the token. Anyone on the LAN could claim to be one.
	Strays []Stray `json:"strays"`
}

// Stray is a machine with no seed, a broken one, another token or no IPv4 address.
type Stray struct {
	Name      string    `json:"name"`
	Address   string    `json:"address"`
	Condition Condition `json:"condition"`
}

// Survey asks the hosts given, those that the seed names and whatever answers a beacon, and joins
// their answers. Unlike Status, it does not depend on any one node, or on a leader.
func (c *Client) Survey(ctx context.Context, hosts ...string) Survey {
	var (
		calls     []distress.Call
		heard     []netip.Addr
		beaconErr error
		hearing   sync.WaitGroup
	)
	var addresses []netip.Addr
	for _, host := range slices.Concat(hosts, c.config.Peers) {
		if address, err := netip.ParseAddr(host); err == nil {
			addresses = append(addresses, address)
		}
	}
	// A machine that cannot listen on its own networks can still ask those that are named.
	hearing.Go(func() { calls, _ = distress.Listen(ctx, addresses...) })
	hearing.Go(func() { heard, beaconErr = beacon.Listen(ctx, c.config.Cluster, c.keys.GossipKeys()...) })
	hearing.Wait()

	hosts = slices.Clone(hosts)
	for _, address := range heard {
		hosts = append(hosts, address.String())
	}
	status := c.gather(ctx, hosts)
	if len(status.Nodes) == 0 {
		status = c.gather(ctx, c.namedHosts())
	}
	strays := straysOf(calls, c.config.Cluster, status)
	if stranger, ok := errors.AsType[beacon.StrangerError](beaconErr); ok && len(status.Nodes)+len(strays) == 0 {
		// A cluster that is well makes no call of distress, and it may be this seed that is wrong.
		strays = append(strays, Stray{Address: stranger.Address.String(), Condition: Condition{
			Code:   string(health.WrongToken),
			Cause:  "it is in a cluster of this name, with another token than this seed's",
			Remedy: "Use the seed that the machines were given.",
		}})
	}
	return Survey{Status: status, Strays: strays}
}

// gather asks a few hosts, and then those that the answers do not speak for.
func (c *Client) gather(ctx context.Context, hosts []string) Status {
	const first = 3
	asked := hosts[:min(len(hosts), first)]
	answers := c.askAll(ctx, asked)
	status := join(answers)
	rest := slices.Clone(hosts[len(asked):])
	for _, node := range status.Nodes {
		rest = append(rest, node.Address)
	}
	slices.Sort(rest)
	rest = slices.DeleteFunc(slices.Compact(rest), func(host string) bool {
		live := slices.ContainsFunc(status.Nodes, func(n Node) bool { return n.Address == host && !n.isSilent() })
		return host == "" || slices.Contains(asked, host) || live && status.Leader != ""
	})
	return join(append(answers, c.askAll(ctx, rest)...))
}

func (c *Client) askAll(ctx context.Context, hosts []string) []Status {
	answers := make([]Status, len(hosts))
	var asking errgroup.Group
	asking.SetLimit(64)
	for i, host := range hosts {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
			defer cancel()
			answers[i], _ = c.Status(ctx, host) // Silence is an answer too.
			return nil
		})
	}
	_ = asking.Wait()
	return answers
}

func (n Node) isSilent() bool { return n.Has(string(health.NodeSilent)) }

// join starts from the best-informed answer, and adds the nodes that only others have heard.
func join(answers []Status) Status {
	rank := func(s Status) int { return min(len(s.Leader), 1)*4 + min(len(s.ClusterID), 1)*2 + min(len(s.Nodes), 1) }
	joined := slices.MaxFunc(append([]Status{{}}, answers...), func(a, b Status) int {
		return cmp.Or(cmp.Compare(a.Epoch, b.Epoch), cmp.Compare(rank(a), rank(b)))
	})
	joined.Nodes = append([]Node{}, joined.Nodes...)
	for _, answer := range answers {
		for _, node := range answer.Nodes {
			switch i := slices.IndexFunc(joined.Nodes, func(n Node) bool { return n.ID == node.ID }); {
			case node.isSilent():
			case i < 0:
				joined.Nodes = append(joined.Nodes, node)
			// A node that is well and that the leader does not hear is still a fault.
			case joined.Nodes[i].isSilent() && (len(node.Conditions) > 0 || joined.Leader == ""):
				joined.Nodes[i] = node
			}
		}
	}
	slices.SortFunc(joined.Nodes, func(a, b Node) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) })
	return joined
}

func straysOf(calls []distress.Call, cluster string, status Status) []Stray {
	strays := []Stray{}
	for _, call := range calls {
		// A node of this seed that hears only strangers answers both ways.
		listed := slices.ContainsFunc(status.Nodes, func(n Node) bool { return n.Address == call.From.String() && !n.isSilent() })
		if !listed && (call.Cluster == "" || call.Cluster == cluster) {
			c := call.Condition()
			strays = append(strays, Stray{Name: call.Name, Address: call.From.String(), Condition: Condition{string(c.Code), c.Cause, c.Remedy}})
		}
	}
	return strays
}
