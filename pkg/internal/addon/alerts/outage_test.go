package alerts

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// site has the voters a, b and c, and the spares d and e. Each has an address that ends in its letter.
type site struct {
	*world
	on      map[byte]*outageWatcher
	stop    map[byte]func()
	files   map[byte]*memoryFile
	leader  *teller
	planned bool
}

type memoryFile struct{ watch.Value[outage] }

func (f *memoryFile) Load() (outage, bool, error) { return f.Get(), true, nil }

func (f *memoryFile) Save(o outage) error {
	f.Set(o)
	return nil
}

func addressOf(name byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 0, name}) }

func cell[T any](value T) *watch.Value[T] {
	v := new(watch.Value[T])
	v.Set(value)
	return v
}

func outageScenario(t *testing.T, run func(s *site)) {
	synctest.Test(t, func(t *testing.T) {
		run(&site{world: newWorld(t, "a"), on: map[byte]*outageWatcher{}, stop: map[byte]func(){}, files: map[byte]*memoryFile{}})
	})
}

// boot starts machines, which have no leader.
func (s *site) boot(names string) {
	assignment, hints := wire.Assignment{PlannedOutage: s.planned}, []discovery.Hint{}
	for _, name := range []byte("abc") {
		assignment.Members = append(assignment.Members, wire.Member{Node: cluster.NodeID(name), Address: addressOf(name)})
	}
	for _, name := range []byte("ed") {
		hints = append(hints, discovery.Hint{ID: cluster.NodeID(name), Address: addressOf(name), Standing: discovery.Member, FullToken: true})
	}
	for _, name := range []byte(names) {
		s.files[name] = cmp.Or(s.files[name], &memoryFile{})
		w := &outageWatcher{
			config: &s.config, assignment: cell(assignment), contact: cell(wire.Contact{}), hints: cell(hints), out: s.world, file: s.files[name], ask: s.ask,
			self:     cell(wire.Report{ID: cluster.NodeID(name), Name: string(name), ClusterID: "x", Conditions: []health.Condition{{Code: health.NoQuorum, Cause: "it needs 2"}}}),
			takeOver: func(ctx context.Context, o outage) bool { return s.leader.takeOver(ctx, o) },
		}
		ctx, stop := context.WithCancel(s.t.Context())
		s.with(func() { s.on[name], s.stop[name] = w, stop })
		watchtest.Run(s.t, func(context.Context) error { return w.Run(ctx) })
	}
}

func (s *site) off(name byte) {
	s.with(func() {
		s.stop[name]()
		delete(s.on, name)
	})
}

func (s *site) ask(ctx context.Context, address netip.Addr, own outage) (standing, error) {
	var other *outageWatcher
	if s.with(func() { other = s.on[address.As4()[3]] }); other == nil {
		return standing{}, errors.New("no answer")
	}
	return other.answer(ctx, rpc.Caller{}, own)
}

// follow has machines check in with a.
func (s *site) follow(names string) {
	if s.leader == nil {
		s.leader, _ = s.lead()
	}
	for _, name := range []byte(names) {
		watchtest.Cell(s.on[name].contact).Set(wire.Contact{Leader: addressOf('a')})
	}
}

func TestOneSurvivorSaysThatTheQuorumIsLost(t *testing.T) {
	for survivors, teller := range map[string]string{"c": "c", "cde": "c", "ed": "d"} {
		outageScenario(t, func(s *site) {
			s.boot(survivors)
			s.expect(170 * time.Second)
			s.expect(time.Hour, "firing NoQuorum")
			if want := "as " + teller + " sees it, it needs 2"; s.messages[0].Cause != want {
				s.t.Errorf("with %s, the cause is %q", survivors, s.messages[0].Cause)
			}
			s.boot("ab")
			s.expect(10 * time.Second)
			s.follow("ab" + survivors)
			s.expect(time.Hour, "resolved NoQuorum")
		})
	}
}

func TestNoRebootAndNoNewcomerRepeatsIt(t *testing.T) {
	outageScenario(t, func(s *site) {
		s.boot("d")
		s.expect(soon, "firing NoQuorum")
		s.off('d')
		s.boot("d")
		s.expect(time.Hour)
		s.boot("c")
		s.expect(time.Hour)
		s.off('d')
		s.boot("a")
		s.follow("ac")
		s.expect(time.Hour, "resolved NoQuorum")
		s.boot("d")
		s.follow("d")
		s.expect(time.Hour)
		for name, file := range s.files {
			if file.Get().ID != "" {
				s.t.Errorf("%c keeps %+v", name, file.Get())
			}
		}
	})
}

func TestAnOutageThatCouldNotBeToldIsToldLater(t *testing.T) {
	outageScenario(t, func(s *site) {
		s.refusal = errors.New("no route")
		s.boot("cde")
		s.expect(time.Hour)
		s.boot("a")
		s.follow("acde")
		s.expect(time.Minute)
		s.with(func() { s.refusal = nil })
		s.expect(time.Hour, "firing NoQuorum", "resolved NoQuorum")
	})
}

func TestANodeThatAloneHasNoLeaderSaysNothing(t *testing.T) {
	outageScenario(t, func(s *site) {
		s.boot("abc")
		s.follow("ab")
		s.expect(time.Hour)
		s.leader, _ = s.lead()
		s.expect(5 * time.Minute)
		s.follow("c")
		s.expect(time.Hour)
	})
}

func TestTheOnlyVotersRebootIsNoOutage(t *testing.T) {
	outageScenario(t, func(s *site) {
		s.planned = true
		s.boot("d")
		s.expect(excusedFor)
		s.expect(time.Hour, "firing NoQuorum")
	})
}
