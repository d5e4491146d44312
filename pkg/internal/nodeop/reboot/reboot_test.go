package reboot

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

type rebootCounter int

func (c *rebootCounter) Reboot(context.Context) error {
	*c++
	return nil
}

func (c *rebootCounter) PowerOff(context.Context) error {
	*c--
	return nil
}

func TestAVoterLetsTheOthersHearOfAShutdownFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			machine    rebootCounter
			self       watch.Value[wire.Report]
			assignment watch.Value[wire.Assignment]
		)
		self.Set(wire.Report{ID: "a", LocalMember: wire.LocalMember{PeerName: "a"}})
		assignment.Set(wire.Assignment{EndBoot: "this", PowerOff: true, Members: []wire.Member{{Node: "a", PeerName: "a"}}})
		began := time.Now()
		err := (&Rebooter{Units: &machine, Boot: "this", Self: &self, Assignment: &assignment}).Run(t.Context())
		if err != nil || machine != -1 || time.Since(began) <= wire.CheckInHold {
			t.Errorf("got %v and %d after %s", err, machine, time.Since(began))
		}
	})
}

func TestOnlyAnOrderForThisBootIsFollowed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			reboots    rebootCounter
			assignment watch.Value[wire.Assignment]
		)
		go func() { _ = (&Rebooter{Units: &reboots, Boot: "second", Assignment: &assignment}).Run(t.Context()) }()
		for _, step := range []struct {
			endBoot string
			want    rebootCounter
		}{{"", 0}, {"first", 0}, {"second", 1}, {"", 1}, {"second", 1}} {
			assignment.Set(wire.Assignment{EndBoot: step.endBoot})
			if synctest.Wait(); reboots != step.want {
				t.Errorf("after an order to end %q: %d reboots, want %d", step.endBoot, reboots, step.want)
			}
		}
	})
}
