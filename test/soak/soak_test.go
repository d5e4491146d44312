//go:build faults && linux

package soak

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/test/labtest"
)

const (
	replaceAfter = 20 * time.Second
	quietPeriod  = 30 * time.Second
)

type soak struct {
	t      *testing.T
	c      *labtest.Cluster
	ledger *ledger
	nodes  []string
	vip    string

	tallies  map[kind]tally
	faults   int
	overlaps int
}

func TestSoak(t *testing.T) {
	seed, count := setting(t, "NODEINIT_SOAK_SEED", rand.Uint64()), setting(t, "NODEINIT_SOAK_FAULTS", 100)
	if count < 1 || count > 10000 {
		t.Fatalf("NODEINIT_SOAK_FAULTS is %d; give a number from 1 to 10000", count)
	}
	repeat := fmt.Sprintf("NODEINIT_SOAK_SEED=%d NODEINIT_SOAK_FAULTS=%d", seed, count)
	t.Log(repeat)

	c := labtest.Up(t, "5", labtest.Set("replaceAfter="+replaceAfter.String()))
	founded := c.Status()
	s := &soak{t: t, c: c, ledger: &ledger{began: time.Now()}, nodes: c.Nodes(), vip: founded.VIP.Address, tallies: map[kind]tally{}}
	defer func() { t.Logf("%s\n%s", repeat, s.summary()) }()
	stopClients := startClients(t, c, s.ledger)
	defer stopClients()
	s.waitForWrite()
	s.expectNoElection()

	stopApplying := s.keepApplying()
	defer stopApplying()
	for _, next := range schedule(seed, int(count)) {
		victims := s.play(next)
		if t.Failed() {
			return
		}
		waited := s.waitForWrite()
		s.logf("a write is acknowledged %.1f s later", waited.Seconds())
		s.count(next, victims, waited)
	}

	stopApplying()
	c.WaitReady()
	s.expectOneRevision()
	c.WaitStatus("three voters are healthy", s.healthyVoters)
	s.waitForWrite()
	s.expectNoElection()
	stopClients()
	s.expectNothingLost()
	s.expectOneCluster(founded.ClusterID)
	s.expectPodRoutes()
}

// play injects a step's faults, holds them and undoes them, also when the test fails.
// It returns the role that each victim had.
func (s *soak) play(next step) (victims []role) {
	status := s.waitUntilFitFor(next.faults[0])
	var taken []string
	for _, f := range next.faults {
		name, undo := s.strike(f, status, taken)
		defer func() {
			undo()
			s.logf("%s of %s is over", f.kind, name)
		}()
		taken, victims = append(taken, name), append(victims, roleOf(status, name))
		if f.kind == loseVoter {
			s.waitUntilReplaced(name)
		}
	}
	time.Sleep(next.hold)
	return victims
}

func (s *soak) waitUntilFitFor(f fault) api.Status {
	if f.needsVoters {
		return s.c.WaitStatus("three voters are healthy", s.healthyVoters)
	}
	return s.c.WaitStatus("there is a leader", func(api.Status) error { return nil })
}

// strike injects a fault into the first candidate that has what it acts on.
func (s *soak) strike(f fault, status api.Status, taken []string) (name string, undo func()) {
	s.faults++
	s.c.Eventually(fmt.Sprintf("a node can take the fault %q", f.kind), func() (err error) {
		for _, name = range s.candidates(f, status, taken) {
			began := time.Now()
			if undo, err = s.inject(f, name); errors.Is(err, errAbsent) {
				continue
			}
			if err != nil {
				undo()
				s.t.Fatalf("injecting %q: %v", f.kind, err)
			}
			detail := ""
			if f.kind == cutOneWay {
				detail = fmt.Sprintf(", inbound %t", f.inbound)
			}
			if len(taken) > 0 {
				detail += ", overlapping"
			}
			s.t.Logf("%s fault %d: %s of %s (%s%s)", stamp(began), s.faults, f.kind, name, roleOf(status, name), detail)
			return nil
		}
		return err
	})
	return name, undo
}

func (s *soak) waitUntilReplaced(name string) {
	s.c.WaitStatus(name+" is replaced", func(status api.Status) error {
		if voters := labtest.Voters(status); len(voters) != 3 || slices.Contains(voters, name) {
			return fmt.Errorf("the voters are %v", voters)
		}
		return nil
	})
}

func (s *soak) waitForWrite() time.Duration {
	since := s.ledger.now()
	s.c.Eventually("a new write is acknowledged", func() error { return s.ledger.writtenSince(since) })
	return s.ledger.now() - since
}

func (s *soak) logf(format string, args ...any) {
	s.t.Helper()
	s.t.Logf("%s   %s", stamp(time.Now()), fmt.Sprintf(format, args...))
}

// stamp writes a time as the nodes' journals do.
func stamp(at time.Time) string { return at.UTC().Format(time.StampMilli) }

func setting(t *testing.T, variable string, fallback uint64) uint64 {
	t.Helper()
	text := os.Getenv(variable)
	if text == "" {
		return fallback
	}
	value, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s is %q; give a whole number, or unset it", variable, text)
	}
	return value
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
