package failover

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const never = time.Hour

// fault is what befalls one machine, from the cluster's tenth second on.
type fault struct {
	delay, lasts time.Duration
	// answers and renews are what it still does.
	answers, renews bool
	// stale is one that Kubernetes has long known to be gone.
	stale bool
	// late is one that has not run since the cluster came back.
	late bool
}

// world has the machines a, b, c and so on, and notes what Kubernetes is told, with the seconds since the faults began.
type world struct {
	faults  []fault
	began   time.Time
	apiDown time.Duration
	refusal error
	told    []string
}

func (w *world) age() time.Duration { return time.Since(w.began) }

func (w *world) of(name string) (_ fault, struck bool) {
	f := w.faults[name[0]-'a']
	return f, w.age() >= f.delay && w.age() < f.delay+f.lasts
}

func (w *world) machines() (all []machine) {
	for i := range byte(len(w.faults)) {
		m := machine{name: string('a' + i), address: netip.AddrFrom4([4]byte{192, 0, 2, i}), heard: time.Now()}
		if f, struck := w.of(m.name); struck {
			m.heard = w.began.Add(f.delay)
		}
		all = append(all, m)
	}
	return all
}

func (w *world) knock(_ context.Context, address netip.Addr) bool {
	f, struck := w.of(string('a' + address.As4()[3]))
	if struck && !f.answers {
		time.Sleep(knockPeriod)
		return false
	}
	return true
}

func (w *world) connect() (kubernetes, error) {
	if w.age() < w.apiDown {
		return nil, errors.New("not ready")
	}
	return w, nil
}

func (w *world) sight(_ context.Context, node string) (sighting, error) {
	f, _ := w.of(node)
	if f.renews {
		return sighting{lease: fmt.Sprint(int64((w.age() + 6*time.Second) / (10 * time.Second))), fresh: true}, nil
	}
	return sighting{lease: "last", fresh: !f.stale}, nil
}

func (w *world) tell(what, node string) {
	w.told = append(w.told, fmt.Sprintf("%s %s at %.0f", what, node, w.age().Seconds()))
}

func (w *world) unroute(_ context.Context, node string) error {
	w.tell("unroute", node)
	return nil
}

func (w *world) move(_ context.Context, node string, _ []string) error {
	w.tell("move", node)
	return w.refusal
}

func (w *world) run(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w.began = time.Now().Add(10 * time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Minute)
		defer cancel()
		wasUp := func(node, _ string) bool {
			f, _ := w.of(node)
			return !f.late
		}
		_ = (&watcher{machines: w.machines, knock: w.knock, wasUp: wasUp, connect: w.connect}).run(ctx)
	})
}

func TestWhatKubernetesIsToldOfASilence(t *testing.T) {
	var (
		well    = fault{}
		dead    = fault{lasts: never}
		longOff = fault{lasts: never, stale: true}
	)
	for name, test := range map[string]struct {
		world
		want string
	}{
		"a dead machine":               {world{faults: []fault{dead, well, well}}, "unroute a at 8, move a at 18"},
		"one of two":                   {world{faults: []fault{dead, well}}, "unroute a at 8, move a at 18"},
		"a hiccup":                     {world{faults: []fault{{lasts: 7 * time.Second}, well, well}}, ""},
		"a longer hiccup":              {world{faults: []fault{{lasts: 17 * time.Second}, well, well}}, "unroute a at 8"},
		"a daemon that is down":        {world{faults: []fault{{lasts: never, answers: true}, well, well}}, ""},
		"cut off from the leader only": {world{faults: []fault{{lasts: never, renews: true}, well, well}}, "unroute a at 8"},
		"slow after a power cut":       {world{faults: []fault{{lasts: never, late: true}, well, well}}, ""},
		"two of five":                  {world{faults: []fault{dead, dead, well, well, well}}, "unroute a at 8, unroute b at 8, move a at 18, move b at 18"},
		"two of four":                  {world{faults: []fault{dead, dead, well, well}}, ""},
		"many, of which one stays off": {world{faults: []fault{dead, {lasts: 12 * time.Second}, {lasts: 12 * time.Second}, well}}, ""},
		"many, one after the other":    {world{faults: []fault{dead, {delay: 6 * time.Second, lasts: never}, well, well}}, "unroute a at 8"},
		"two, minutes apart": {
			world{faults: []fault{dead, {delay: 2 * time.Minute, lasts: never}, well, well}}, "unroute a at 8, move a at 18, unroute b at 128, move b at 138",
		},
		"beside some that are long off":  {world{faults: []fault{dead, longOff, longOff, well}}, "unroute a at 8, move a at 18"},
		"while the API server is absent": {world{faults: []fault{dead, well, well}, apiDown: time.Minute}, "unroute a at 60, move a at 73"},
	} {
		if test.run(t); strings.Join(test.told, ", ") != test.want {
			t.Errorf("%s: got %q, want %q", name, test.told, test.want)
		}
	}
}

func TestAMoveThatFailsIsRepeatedUntilKubernetesEvicts(t *testing.T) {
	w := world{faults: []fault{{lasts: never}, {}}, refusal: errors.New("denied")}
	if w.run(t); !slices.Contains(w.told, "move a at 19") || w.told[len(w.told)-1] != "move a at 304" {
		t.Errorf("got %q", w.told)
	}
}

func TestAMachineHasBeenUpOnlyIfItRenewedItsLeaseSinceTheLastOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			contact   watch.Value[wire.Contact]
			lease     watch.Value[string]
			unplugged watch.Value[bool]
		)
		line := &startingLine{contact: &contact, unplugged: unplugged.Get, leases: func(context.Context) (map[string]string, error) { return map[string]string{"a": lease.Get()}, nil }}
		go func() { _ = line.Run(t.Context()) }()
		led := wire.Contact{Leader: netip.MustParseAddr("192.0.2.1")}
		for _, step := range []struct {
			what    string
			contact wire.Contact
			lease   string
			lasts   time.Duration
			want    bool
		}{
			{"booting", wire.Contact{}, "1", time.Minute, false},
			{"the cluster is back", led, "1", time.Minute, false},
			{"the machine too", led, "2", time.Minute, true},
			{"an election", wire.Contact{}, "2", 5 * time.Second, true},
			{"a new leader", led, "2", time.Minute, true},
			{"no quorum", wire.Contact{}, "2", time.Minute, false},
			{"a quorum without the machine", led, "2", time.Minute, false},
			{"the machine again", led, "3", time.Minute, true},
			{"unplugged", led, "3", 2 * time.Second, false},
			{"plugged in", led, "3", time.Minute, false},
		} {
			unplugged.Set(step.what == "unplugged")
			lease.Set(step.lease)
			contact.Set(step.contact)
			time.Sleep(step.lasts)
			if got := line.wasUp("a", step.lease); got != step.want {
				t.Errorf("%s: got %t", step.what, got)
			}
		}
		if !line.wasUp("new", "") {
			t.Error("a node that has just joined was not up")
		}
	})
}
