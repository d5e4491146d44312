package alerts

import (
	"regexp"
	"slices"
	"strconv"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
)

const (
	// excusedFor is how long a reboot or a catch-up may take before it counts.
	excusedFor = 15 * time.Minute
	// overAfter is how long a problem must stay away. After a new leader or a reboot it is reappearWithin, since some take minutes to be found again.
	overAfter      = time.Minute
	reappearWithin = 10 * time.Minute
	// grain is how finely times are stored, so that a waiting alert costs few writes.
	grain = 20 * time.Second

	// These keep the book within one value of etcd, whatever nodes report.
	maxOpen   = 200
	maxOutbox = 50
	maxNodes  = 10
	maxCode   = 40
	maxText   = 600
)

// remembered are found by what a node has seen over so long a time, which it forgets when it reboots.
var remembered = map[health.Code]time.Duration{health.DiskFilling: 5 * time.Hour, health.LowVoltage: 6 * time.Hour, health.DiskFailing: 7 * 24 * time.Hour}

// worse get a message of their own if they come after that of their cause.
var worse = []health.Code{health.MirrorUnavailable, health.UpgradeHalted}

// book is what one leader leaves to the next. It is never changed in place.
type book struct {
	Open []alert `json:"open,omitempty"`
	// Outbox is what the receiver has yet to take, the oldest first. Dropped counts those that found no room in it.
	Outbox  []message `json:"outbox,omitempty"`
	Dropped int       `json:"dropped,omitempty"`
	// Restored is the epoch of the last restore from a backup that the book has seen.
	Restored int64 `json:"restored,omitempty"`
	// Outages are the IDs of the last that were taken over, and OutageEnded is when the last that counted did.
	Outages     []string  `json:"outages,omitempty"`
	OutageEnded time.Time `json:"outageEnded,omitzero"`
}

// alert follows one problem.
type alert struct {
	Key   string    `json:"key"`
	Code  string    `json:"code"`
	Nodes []string  `json:"nodes,omitempty"`
	Cause string    `json:"cause,omitempty"`
	Since time.Time `json:"since"`
	// Lasted and Excused are sums of the leaders' own measures, since clocks jump.
	Lasted  time.Duration `json:"lasted,omitempty"`
	Excused time.Duration `json:"excused,omitempty"`
	// Raised is true once it has lasted. Told is the ID of its message, if there has been a receiver since.
	Raised bool   `json:"raised,omitempty"`
	Told   string `json:"told,omitempty"`
	// Covers are the keys of the consequences that it had then, and Extent is how many things it is known to be about.
	Covers []string `json:"covers,omitempty"`
	Extent int      `json:"extent,omitempty"`

	absent time.Duration
	// fewerFor is how long it has been about fewer things than Extent, and fewer is the most that it was about meanwhile.
	fewerFor time.Duration
	fewer    int
	// paused is true while it is open only because nothing is known of it.
	paused bool
	// seen is true if this leader has seen it, and its nodes have answered ever since.
	seen bool
}

// view is what the leader knows at one moment.
type view struct {
	now time.Time
	// elapsed is the time since the last view.
	elapsed  time.Duration
	status   api.Status
	patience time.Duration
	// posts is true if there is a receiver.
	posts bool
}

// next returns the book after one more look at the cluster, and what belongs into the timeline.
func (b book) next(v view) (_ book, events []api.Event) {
	roots, following := map[string]api.Problem{}, map[string]bool{}
	open := slices.Clone(b.Open)
	for _, p := range b.withWorse(v.status.Problems()) {
		if p.Code == string(health.NotifyFailing) {
			continue // It could not be delivered.
		}
		roots[p.Key] = p
		for _, consequence := range p.Consequences {
			following[consequence.Key] = true
		}
		if len(open) < maxOpen && !slices.ContainsFunc(open, func(a alert) bool { return a.Key == p.Key }) {
			// It counts as having been away, so that its coming is an event.
			open = append(open, alert{Key: p.Key, Code: short(p.Code, maxCode), Since: v.now, absent: 1})
		}
	}

	b.Open = nil
	for _, a := range open {
		p, present := roots[a.Key]
		wasPresent := a.absent == 0
		a.paused = false
		switch {
		case present:
			a = a.present(p, v)
		case following[a.Key] && a.Raised:
			a.absent, a.seen = 0, true
		case following[a.Key]:
			continue // It starts anew if it outlasts its cause.
		case a.isHidden(v.status):
			a.seen, a.paused = false, true
		default:
			a.absent += max(v.elapsed, 1)
			a.paused = a.absent >= reappearWithin
		}
		if a.Code == string(health.NodeSilent) && present != wasPresent && a.Excused == 0 && !p.Planned {
			events = append(events, api.Event{What: a.Nodes[0] + map[bool]string{true: " is silent", false: " answers again"}[present]})
		}
		// One that comes and goes adds up.
		if a.Raised || a.absent < 3*v.patience {
			b.Open = append(b.Open, a)
		}
	}
	b, raised := b.raise(roots, v)
	b, ended := b.end(v)
	if !v.posts {
		b.Outbox, b.Dropped = nil, 0
	}
	return b, slices.Concat(events, raised, ended)
}

// withWorse makes problems of their own of the grave consequences that their cause's message did not have.
func (b book) withWorse(problems []api.Problem) []api.Problem {
	for _, p := range problems {
		i := slices.IndexFunc(b.Open, func(a alert) bool { return a.Key == p.Key && a.Raised })
		for _, consequence := range p.Consequences {
			if i >= 0 && slices.Contains(worse, health.Code(consequence.Code)) && !slices.Contains(b.Open[i].Covers, consequence.Key) {
				problems = append(problems, consequence)
			}
		}
	}
	return problems
}

var andMore = regexp.MustCompile(`and (\d+) more`)

// extentOf reads how many things a cause is about. It names only the first.
func extentOf(p api.Problem) int {
	more, _ := strconv.Atoi(append(andMore.FindStringSubmatch(p.Cause), "", "")[1]) // Without a number there are none.
	return more + 1
}

// withExtent has a second volume that is lost told, though its condition is the same.
// A lower count is taken only once it has lasted, so that one that flaps is told once.
func (a alert) withExtent(extent int, elapsed time.Duration) alert {
	if extent > a.Extent {
		a.Told = ""
	} else if extent < a.Extent {
		a.fewer, a.fewerFor = max(a.fewer, extent), a.fewerFor+elapsed
		if a.fewerFor < reappearWithin {
			return a
		}
		extent = a.fewer
	}
	a.Extent, a.fewer, a.fewerFor = extent, 0, 0
	return a
}

func (a alert) present(p api.Problem, v view) alert {
	if a.Raised {
		a = a.withExtent(extentOf(p), v.elapsed)
	}
	if a.Nodes == nil || !a.Raised {
		a.Nodes = p.Nodes[:min(len(p.Nodes), maxNodes)]
	}
	switch {
	case a.Raised || p.Off || a.absent > 0:
	case p.Planned && a.Excused < excusedFor:
		a.Excused += v.elapsed
	default:
		a.Lasted += v.elapsed
	}
	a.absent, a.seen = 0, true
	return a
}

// isHidden is true while nothing is known of the problem, since none of the nodes that had it answers.
func (a alert) isHidden(status api.Status) bool {
	return a.Code != string(health.NodeSilent) && len(a.Nodes) > 0 && !slices.ContainsFunc(a.Nodes, func(name string) bool {
		node, _ := status.Node(name)
		return !node.Has(string(health.NodeSilent))
	})
}

// raise makes one message of the alerts with one code that began together, as when a switch fails.
func (b book) raise(roots map[string]api.Problem, v view) (_ book, events []api.Event) {
	isDue := func(a alert) bool {
		_, present := roots[a.Key]
		return present && (!a.Raised && a.Lasted >= v.patience || a.Raised && a.Told == "" && v.posts)
	}
	for {
		first := slices.IndexFunc(b.Open, isDue)
		if first < 0 {
			return b, events
		}
		lead, m := b.Open[first], firing(roots[b.Open[first].Key], b.Open[first].Since)
		m.Nodes = nil
		for i, a := range b.Open {
			p, present := roots[a.Key]
			if present && a.Code == lead.Code && (isDue(a) || !a.Raised && a.Lasted > 0 && a.Lasted >= v.patience-grain) && (len(p.Nodes) == 1 && p.Cause == roots[lead.Key].Cause || i == first) {
				m = m.with(p)
				b.Open[i].Raised, b.Open[i].Cause, b.Open[i].Extent, b.Open[i].Covers = true, m.Cause, extentOf(p), nil
				for _, consequence := range p.Consequences {
					b.Open[i].Covers = append(b.Open[i].Covers, consequence.Key)
				}
				if v.posts {
					b.Open[i].Told = m.ID
				}
			}
		}
		if b = b.post(m); !lead.Raised {
			events = append(events, api.Event{What: "raised the alert " + m.subject(), Why: m.Cause})
		}
	}
}

// end makes one message of those that were told together and have ended together.
func (b book) end(v view) (_ book, events []api.Event) {
	isOver := func(a alert) bool {
		if a.seen || (api.Condition{Code: a.Code}).Stops() {
			return a.Raised && a.absent >= min(v.patience, overAfter)
		}
		return a.Raised && a.absent >= max(reappearWithin, remembered[health.Code(a.Code)])
	}
	for {
		first := slices.IndexFunc(b.Open, isOver)
		if first < 0 {
			return b, events
		}
		lead := b.Open[first]
		m := message{ID: lead.Told, Status: statusResolved, Code: lead.Code, Cause: lead.Cause, Since: lead.Since, Ended: v.now.Add(-lead.absent)}
		b.Open = slices.DeleteFunc(b.Open, func(a alert) bool {
			together := a.Key == lead.Key || lead.Told != "" && a.Told == lead.Told && a.absent > 0
			if together {
				m = m.with(api.Problem{Nodes: a.Nodes})
			} else if lead.Told != "" && a.Told == lead.Told {
				m.Remaining++
			}
			return together
		})
		if events = append(events, api.Event{What: "the alert " + m.subject() + " is over"}); lead.Told != "" {
			b = b.post(m)
		}
	}
}

func (b book) post(m message) book {
	if b.Outbox = append(slices.Clone(b.Outbox), m); len(b.Outbox) > maxOutbox {
		b.Outbox, b.Dropped = b.Outbox[1:], b.Dropped+1
	}
	return b
}

// delivered takes the first message out.
func (b book) delivered() book {
	b.Outbox, b.Dropped = b.Outbox[1:], 0
	return b
}

// isWell is true while no problem has lasted.
func (b book) isWell() bool {
	return !slices.ContainsFunc(b.Open, func(a alert) bool { return a.Raised && !a.paused })
}

// stored returns the book as it goes into etcd.
func (b book) stored() book {
	b.Open = slices.Clone(b.Open)
	for i, a := range b.Open {
		b.Open[i].Lasted, b.Open[i].Excused = a.Lasted.Truncate(grain), a.Excused.Truncate(grain)
	}
	return b
}
