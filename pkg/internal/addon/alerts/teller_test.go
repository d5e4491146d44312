package alerts

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const soon = 3*time.Minute + 15*time.Second

// scenario starts with a leader that has settled.
func scenario(t *testing.T, run func(t *testing.T, w *world, endTerm func())) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "a", "b", "c", "d")
		_, end := w.lead()
		w.expect(time.Minute)
		run(t, w, end)
	})
}

func TestAnIdleClusterOnlyBeats(t *testing.T) {
	scenario(t, func(t *testing.T, w *world, _ func()) {
		before := w.revision
		w.expectBeats(time.Hour, 60)
		if w.expect(0); w.revision != before {
			t.Errorf("it wrote to etcd %d times", w.revision-before)
		}
	})
}

func TestADeadVoterIsOneMessageAndItsReturnAnother(t *testing.T) {
	scenario(t, func(t *testing.T, w *world, _ func()) {
		w.set("b", health.NodeSilent)
		w.set("a", health.VoterDown, health.MirrorUnavailable)
		w.expect(170 * time.Second)
		w.expect(20*time.Second, "firing NodeSilent on b")
		before := w.revision
		w.expectBeats(24*time.Hour, 0)
		if w.revision != before {
			t.Errorf("an open alert wrote to etcd %d times", w.revision-before)
		}
		w.set("b", health.NodeNotReady)
		w.expect(50 * time.Second)
		w.set("b")
		w.set("a")
		w.expect(time.Hour, "resolved NodeSilent on b")
		w.expectBeats(time.Minute, 1)
		if first, second := w.messages[0], w.messages[1]; first.ID != second.ID || len(first.Consequences) != 2 || first.Remedy != "Mend it." {
			t.Errorf("the messages are %+v", w.messages)
		}
		if want := []string{"b is silent", "raised the alert NodeSilent on b", "b answers again", "the alert NodeSilent on b is over"}; !slices.Equal(w.events, want) {
			t.Errorf("the timeline got %q", w.events)
		}
	})
}

func TestHiccupsSendNothingUnlessTheyAddUp(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world, _ func()) {
		hiccup := func(pause time.Duration) {
			w.set("b", health.UnitFailing)
			watchtest.Pass(80 * time.Second)
			w.set("b")
			watchtest.Pass(pause)
		}
		for range 5 {
			hiccup(10 * time.Minute)
		}
		w.expect(0)
		for range 5 {
			hiccup(30 * time.Second)
		}
		w.expect(time.Hour, "firing UnitFailing on b", "resolved UnitFailing on b")
	})
}

func TestAPlannedRebootCountsOnlyIfItDoesNotEnd(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world, _ func()) {
		w.edit("b", func(n *api.Node) { n.Order = &api.Order{Action: api.Reboot, Stage: "down"} })
		w.edit("c", func(n *api.Node) { n.Order = &api.Order{Action: api.Shutdown, Stage: "down"} })
		w.set("b", health.NodeSilent)
		w.set("c", health.NodeSilent)
		w.set("a", health.VoterDown)
		w.expect(excusedFor)
		w.expect(24*time.Hour, "firing NodeSilent on b")
	})
}

func TestMachinesThatFailTogetherShareTheirMessages(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world, _ func()) {
		w.set("c", health.NodeSilent)
		w.expect(10 * time.Second)
		w.set("d", health.NodeSilent)
		w.expect(time.Hour, "firing NodeSilent on c, d")
		w.set("d")
		w.expect(30 * time.Second)
		w.set("c")
		w.expect(time.Hour, "resolved NodeSilent on c, d")
	})
}

func TestLeadersThatComeAndGoSendEachMessageOnce(t *testing.T) {
	// Some of these terms end while a message is on its way.
	for term := 40 * time.Second; term < 4*time.Minute; term += 3 * time.Second {
		scenario(t, func(_ *testing.T, w *world, end func()) {
			w.with(func() { w.slow = sendTimeout - time.Second })
			flap := func() {
				for range 60 {
					watchtest.Pass(term)
					end()
					_, end = w.lead()
				}
			}
			w.set("b", health.NodeSilent)
			flap()
			w.set("b")
			flap()
			w.expect(time.Hour, "firing NodeSilent on b", "resolved NodeSilent on b")
		})
	}
}

func TestWhatIsOutOfSightIsNotOver(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world, end func()) {
		w.set("a", health.ChartFailing)
		w.set("c", health.DiskWorn)
		w.expect(soon, "firing ChartFailing", "firing DiskWorn on c")
		end()
		w.lead()
		w.set("a")
		w.edit("c", func(n *api.Node) { n.Order = &api.Order{Action: api.Shutdown, Stage: "down"} })
		w.set("c", health.NodeSilent)
		w.expect(6 * time.Minute)
		w.set("b", health.ChartFailing)
		w.expect(time.Hour)
		w.set("c")
		w.expect(5 * time.Minute)
		w.expect(time.Hour, "resolved DiskWorn on c")
	})
}

func TestAReceiverThatWasDownGetsEverythingInOrder(t *testing.T) {
	scenario(t, func(t *testing.T, w *world, end func()) {
		w.with(func() { w.refusal = refusal{status: 429, retryAfter: 10 * time.Minute} })
		w.set("b", health.NodeSilent)
		w.expect(9 * time.Minute)
		w.set("b")
		if w.expect(3 * time.Minute); w.tries != 1 {
			t.Errorf("it tried %d times within the pause that was asked for", w.tries)
		}
		watchtest.Expect(t, &w.board, health.NotifyFailing, "429 Too Many Requests")
		w.expectBeats(time.Hour, 0)
		end()
		w.lead()
		w.with(func() { w.refusal = nil })
		w.expect(time.Minute, "firing NodeSilent on b", "resolved NodeSilent on b")
		watchtest.Expect(t, &w.board, "", "")
	})
}

func TestAFullOutboxSaysWhatItGaveUp(t *testing.T) {
	scenario(t, func(t *testing.T, w *world, _ func()) {
		w.with(func() { w.refusal = errors.New("no route") })
		for range maxOutbox {
			w.set("b", health.DiskSlow)
			watchtest.Pass(soon)
			w.set("b")
			watchtest.Pass(soon)
		}
		w.with(func() { w.refusal = nil })
		if watchtest.Pass(time.Hour); len(w.messages) != maxOutbox || w.messages[0].Dropped != maxOutbox || w.messages[1].Dropped != 0 {
			t.Errorf("got %d messages, the first %+v", len(w.messages), w.messages[0])
		}
	})
}

func TestAnEtcdWithoutRoomIsToldOnce(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world, _ func()) {
		w.with(func() { w.full = true })
		w.set("a", health.EtcdFull)
		w.expect(time.Hour, "firing EtcdFull")
	})
}

func TestANewReceiverHearsOfWhatIsOpen(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world, _ func()) {
		configured := w.config.Get()
		w.config.Set(config.Config{})
		w.set("b", health.DiskWorn)
		w.set("c", health.DiskSlow)
		w.expect(time.Hour)
		w.set("c")
		w.expect(time.Hour)
		w.config.Set(configured)
		w.expect(time.Hour, "firing DiskWorn on b")
	})
}

func TestNoNodeCanSwellTheBook(t *testing.T) {
	scenario(t, func(t *testing.T, w *world, _ func()) {
		w.with(func() { w.refusal = errors.New("no route") })
		w.edit("d", func(n *api.Node) {
			for i := range 1000 {
				n.Conditions = append(n.Conditions, api.Condition{Code: fmt.Sprint(i, strings.Repeat("<", 900)), Cause: strings.Repeat("<", 9000)})
			}
		})
		w.set("b", health.NodeSilent)
		watchtest.Pass(soon)
		w.set("c", health.DiskWorn)
		watchtest.Pass(soon)
		w.with(func() { w.refusal = nil })
		if watchtest.Pass(10 * time.Minute); len(w.note) > 1<<20 || !slices.Contains(w.received, "firing NodeSilent on b") || !slices.Contains(w.received, "firing DiskWorn on c") {
			t.Errorf("the book has %d bytes, and the receiver got %q", len(w.note), w.received)
		}
	})
}

func TestWhatGetsWorseIsToldAgain(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world, _ func()) {
		w.set("b", health.NodeSilent)
		w.expect(time.Hour, "firing NodeSilent on b")
		w.set("a", health.MirrorUnavailable, health.VoterDown)
		w.expect(time.Hour, "firing MirrorUnavailable")
		w.edit("a", func(n *api.Node) {
			n.Conditions = []api.Condition{{Code: "MirrorUnavailable", Cause: "b has it (and 1 more)"}}
		})
		w.expect(time.Hour, "firing MirrorUnavailable")
	})
}

func TestWhatSpreadsAnewIsToldAgainUnlessItFlaps(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world, _ func()) {
		const one, two = "b has it", "b has it (and 1 more)"
		lose := func(cause string) {
			w.edit("a", func(n *api.Node) { n.Conditions = []api.Condition{{Code: "MirrorUnavailable", Cause: cause}} })
		}
		lose(two)
		w.expect(soon, "firing MirrorUnavailable")
		for range 10 {
			lose(one)
			w.expect(9 * time.Minute)
			lose(two)
			w.expect(time.Minute)
		}
		lose(one)
		w.expect(11 * time.Minute)
		lose(two)
		w.expect(time.Hour, "firing MirrorUnavailable")
	})
}

func TestAWarningThatARebootHasForgottenIsNotOverAndStopsNoHeartbeat(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world, _ func()) {
		w.set("b", health.DiskFilling)
		w.expect(soon, "firing DiskFilling on b")
		w.edit("b", func(n *api.Node) { n.Order = &api.Order{Action: api.Shutdown, Stage: "down"} })
		w.set("b", health.NodeSilent)
		w.expectBeats(10*time.Minute, 10)
		w.set("b")
		w.expect(4 * time.Hour)
		w.expectBeats(10*time.Minute, 10)
		w.set("b", health.DiskFilling)
		w.expect(24 * time.Hour)
	})
}

func TestTheEndOfOneSaysHowManyRemain(t *testing.T) {
	scenario(t, func(t *testing.T, w *world, _ func()) {
		w.set("c", health.NodeSilent)
		w.set("d", health.NodeSilent)
		w.expect(soon, "firing NodeSilent on c, d")
		w.set("d")
		if w.expect(soon, "resolved NodeSilent on d"); w.messages[1].Remaining != 1 {
			t.Errorf("got %+v", w.messages[1])
		}
	})
}

func TestARestoreSendsNothingOfTheBackups(t *testing.T) {
	scenario(t, func(_ *testing.T, w *world, end func()) {
		w.with(func() { w.refusal = errors.New("no route") })
		w.set("b", health.NodeSilent)
		w.expect(soon)
		end()
		w.set("b")
		w.with(func() { w.refusal = nil })
		w.self.Set(wire.Report{LocalMember: wire.LocalMember{Rebirth: wire.Rebirth{Epoch: 1, FromBackup: true}}})
		w.lead()
		w.expect(time.Hour)
	})
}
