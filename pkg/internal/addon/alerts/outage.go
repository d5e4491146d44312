package alerts

import (
	"net/netip"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// maxOutages is how many IDs the book remembers, for nodes that were off when an outage ended.
const maxOutages = 16

// outage is a time without a leader. The zero outage is none.
type outage struct {
	ID     string        `json:"id,omitempty"`
	Since  time.Time     `json:"since,omitzero"`
	Lasted time.Duration `json:"lasted,omitempty"`
	// Message is set once it has lasted, and Told once the receiver has that.
	Message message `json:"message,omitzero"`
	Told    bool    `json:"told,omitempty"`
	// Ago is for how long the node has had a leader again. It is zero until then.
	Ago time.Duration `json:"ago,omitempty"`
}

// standing is a node's answer to another's outage.
type standing struct {
	Node cluster.NodeID `json:"node"`
	// Able is true if it would tell of an outage, InTouch if it has a leader, and TakenOver if it is the leader and has noted the caller's.
	Able      bool   `json:"able,omitempty"`
	InTouch   bool   `json:"inTouch,omitempty"`
	TakenOver bool   `json:"takenOver,omitempty"`
	Outage    outage `json:"outage,omitzero"`
}

// merge gives two nodes the same record of an outage that both are in.
func (o outage) merge(other outage) outage {
	if o.ID == "" || other.ID == "" || o.Ago > 0 || other.Ago > 0 {
		return o
	}
	lasted := max(o.Lasted, other.Lasted)
	if o.Told == other.Told && other.ID < o.ID || other.Told && !o.Told {
		o = other
	}
	o.Lasted = lasted
	return o
}

// outageMessage words what a node knows. Any of its conditions that stops it is why it has no leader.
func outageMessage(o outage, self wire.Report) message {
	p := api.Problem{Key: o.ID, Condition: api.Condition{Code: string(health.NoQuorum), Cause: "the cluster has no leader", Remedy: "Run `nodeinit doctor`."}}
	if i := slices.IndexFunc(self.Conditions, func(c health.Condition) bool { return c.Code.Blocks() }); i >= 0 {
		found := self.Conditions[i]
		if p.Remedy = found.Remedy; found.Code == health.NoQuorum {
			p.Cause = found.Cause
		} else {
			p.Cause += ", and " + found.Cause
		}
	}
	p.Cause = "as " + self.Name + " sees it, " + p.Cause
	return firing(p, o.Since)
}

// candidate is a node that might tell of an outage.
type candidate struct {
	id      cluster.NodeID
	address netip.Addr
	member  bool
}

// precedes puts etcd's members first, since they know most.
func (c candidate) precedes(other candidate) bool {
	return c.member && !other.member || c.member == other.member && c.id < other.id
}

// candidates returns this node, and the others with the full token in the order in which they would tell.
func candidates(self cluster.NodeID, assignment wire.Assignment, hints []discovery.Hint) (own candidate, others []candidate) {
	_, isMember := assignment.MemberOn(self)
	add := func(id cluster.NodeID, address netip.Addr) {
		_, member := assignment.MemberOn(id)
		if c := (candidate{id, address, member}); id != self && address.IsGlobalUnicast() && !config.IsLinkLocalOrMetadata(address) && !slices.Contains(others, c) {
			others = append(others, c)
		}
	}
	for _, member := range assignment.Members {
		add(member.Node, member.Address)
	}
	for _, hint := range hints {
		if hint.FullToken && hint.Standing != discovery.Blank {
			add(hint.ID, hint.Address)
		}
	}
	slices.SortStableFunc(others, func(a, b candidate) int {
		return map[bool]int{true: -1}[a.precedes(b)] + map[bool]int{true: 1}[b.precedes(a)]
	})
	return candidate{id: self, member: isMember}, others
}

// takeOver enters an outage that has ended. One that nobody was told of may have been a single node's
// own. It was the cluster's only if this term began as it ended.
func (b book) takeOver(o outage, termAge time.Duration, now time.Time) (_ book, events []api.Event) {
	if slices.Contains(b.Outages, o.ID) {
		return b, nil
	}
	b.Outages = append(slices.Clone(b.Outages[max(0, len(b.Outages)-maxOutages+1):]), o.ID)
	ledThrough := termAge-o.Ago > min(o.Lasted/2, time.Minute)
	// Nodes that could not reach each other have several records of one outage.
	known := b.OutageEnded.After(o.Since)
	if !o.Told && (ledThrough || known) {
		return b, nil
	}
	if !o.Told {
		b = b.post(o.Message)
	}
	over := o.Message
	over.Status, over.Remedy, over.Ended = statusResolved, "", now.Add(-o.Ago)
	b.OutageEnded = over.Ended
	return b.post(over), []api.Event{{What: "an outage of " + o.Lasted.Round(time.Second).String() + " is over", Why: o.Message.Cause}}
}
