package controlplane

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/internal/wire/wiretest"
)

func TestWhereAControllerRuns(t *testing.T) {
	const s = time.Second
	for name, c := range map[string]struct {
		view leaseView
		want placement
	}{
		"it stays through an election":         {leaseView{holder: thisNode, runs: true, unrenewed: 10 * s}, run},
		"a new leader leaves it where it is":   {leaseView{holder: anotherNode, leads: true, unrenewed: 29 * s}, stayOff},
		"the one that lost the race stops":     {leaseView{holder: anotherNode, runs: true}, stayOff},
		"a trial starts a second copy":         {leaseView{holder: anotherNode, onTrial: true}, run},
		"the leader starts the first":          {leaseView{leads: true}, run},
		"a follower leaves that to the leader": {leaseView{unrenewed: 29 * s}, stayOff},
		"unless the leader's does not start":   {leaseView{unrenewed: 31 * s}, run},
		"its machine is gone":                  {leaseView{holder: goneNode, leads: true}, takeOver},
		"a follower sees that machine gone":    {leaseView{holder: goneNode, unrenewed: 59 * s}, stayOff},
		"it hangs":                             {leaseView{holder: anotherNode, leads: true, unrenewed: 31 * s}, takeOver},
		"and the leader does nothing":          {leaseView{holder: anotherNode, unrenewed: 61 * s}, takeOver},
		"this machine has rebooted":            {leaseView{holder: thisNode}, takeOver},
		"this copy has restarted":              {leaseView{holder: thisNode, runs: true, replaced: true}, takeOver},
		"it has only missed a renewal":         {leaseView{holder: thisNode, runs: true, unrenewed: 29 * s}, run},
		"it keeps ending":                      {leaseView{holder: thisNode, runs: true, replaced: true, resting: true}, yield},
		"and the leader leaves it to others":   {leaseView{leads: true, resting: true}, stayOff},
		"it has lost the lease during a trial": {leaseView{holder: anotherNode, runs: true, held: true, onTrial: true}, stayOff},
		"its voter was removed":                {leaseView{holder: noMember, leads: true, unrenewed: 16 * s}, takeOver},
		"its hostname is not its name":         {leaseView{holder: noMember, leads: true, unrenewed: 10 * s}, stayOff},
	} {
		if c.view.duration = 30 * s; place(c.view) != c.want {
			t.Errorf("%s: got %d", name, place(c.view))
		}
	}
}

func TestALeaseIsTakenEarlyOnlyFromAMachineThatIsGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, server := newVoter(t), []netip.AddrPort{netip.AddrPortFrom(wiretest.IP("b"), cluster.APIServerPort)}
		v.assignment.Update(func(a *wire.Assignment) { a.Members = wiretest.Voters("a", "b", "c").Members })
		v.self.Set(wiretest.Machine("a", wiretest.Leads).Report)
		v.lease.Set(kube.ControllerLease{Host: "b", Duration: 30 * time.Second, Version: "renewed"})
		v.around.Set(wiretest.Seeing(wiretest.Machine("b")))
		watchtest.Run(t, v.components.Run)
		v.expect(t, time.Hour, "+kube-apiserver +nodeinit-addons")
		v.ready.Set(server)
		v.around.Set(wiretest.Seeing(wiretest.Machine("b", wiretest.Lost)))
		v.expect(t, time.Hour, "")
		v.ready.Set(nil)
		v.expect(t, 0, "free:kube-controller-manager +kube-controller-manager free:kube-scheduler +kube-scheduler")
		v.lease.Set(kube.ControllerLease{Host: "a", Duration: 30 * time.Second, Version: "renewed"})
		v.self.Set(wiretest.Machine("a").Report)
		v.expect(t, time.Hour, "")
	})
}

func TestACopyThatKeepsEndingWithTheLeaseIsNamedAndLeavesItToOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVoter(t)
		v.assignment.Update(func(a *wire.Assignment) { a.Members = wiretest.Voters("a", "b", "c").Members })
		v.start(t)
		const again = "-kube-controller-manager free:kube-controller-manager +kube-controller-manager -kube-scheduler free:kube-scheduler +kube-scheduler"
		for _, want := range []string{again, again, "-kube-controller-manager free:kube-controller-manager -kube-scheduler free:kube-scheduler"} {
			v.expect(t, 20*time.Second, "")
			v.started.Set(time.Now())
			v.lease.Set(kube.ControllerLease{Host: "a", Renewed: time.Now().Add(-time.Second), Version: time.Now().String()})
			v.ready.Update(func(servers *[]netip.AddrPort) { *servers = append(slices.Clone(*servers), netip.AddrPort{}) }) // It wakes the loop.
			v.expect(t, 0, want)
			v.lease.Set(kube.ControllerLease{Version: "free"})
		}
		v.expect(t, stepInAfter+10*time.Second, "")
		watchtest.Expect(t, &v.board, health.UnitFailing, "kube-controller-manager keeps exiting: out of memory")
		v.expect(t, restFor, "+kube-controller-manager +kube-scheduler")
	})
}

func TestALeaseThatCannotBeWrittenRestartsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVoter(t)
		v.start(t)
		v.started.Set(time.Now().Add(time.Second))
		v.lease.Set(kube.ControllerLease{Host: "a", Renewed: time.Now(), Duration: 30 * time.Second, Version: "stuck"})
		watchtest.Pass(time.Hour)
		if events := v.units.Events(); strings.Count(events, "+kube-scheduler") != 1 || strings.Count(events, "free:kube-scheduler") < 2 {
			t.Errorf("got %.300s", events)
		}
		watchtest.Expect(t, &v.board, "", "")
	})
}

func TestAMachineThatGoesDownGivesItsLeasesUp(t *testing.T) {
	for name, order := range map[string]func(*wire.Assignment){
		"for a reboot":   func(a *wire.Assignment) { a.EndBoot = "this" },
		"for an upgrade": func(a *wire.Assignment) { a.NodeUpgrade.EndBoot = "this" },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v := newVoter(t)
				v.assignment.Update(func(a *wire.Assignment) { a.Members = wiretest.Voters("a", "b", "c").Members })
				v.start(t)
				v.self.Update(func(r *wire.Report) { r.Boot = "this" })
				v.lease.Set(kube.ControllerLease{Host: "a", Duration: 30 * time.Second, Version: "renewed"})
				v.expect(t, time.Minute, "")
				v.assignment.Update(order)
				v.expect(t, 0, "-kube-controller-manager free:kube-controller-manager -kube-scheduler free:kube-scheduler")
				v.lease.Set(kube.ControllerLease{Version: "free"})
				v.expect(t, time.Minute, "")
			})
		})
	}
}
