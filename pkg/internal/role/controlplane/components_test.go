package controlplane

import (
	"context"
	"crypto/ed25519"
	"errors"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units/unitstest"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/internal/wire/wiretest"
)

const controllers = "+kube-controller-manager +kube-scheduler +nodeinit-addons"

// voter is the machine a, admitted and with its etcd up, before its API server has started.
type voter struct {
	units      unitstest.Manager
	board      health.Board
	registry   datastore.Registry
	self       watch.Value[wire.Report]
	assignment watch.Value[wire.Assignment]
	contact    watch.Value[wire.Contact]
	etcd       watch.Value[datastore.Status]
	admin      watch.Value[kube.Access]
	around     watch.Value[wire.Surroundings]
	ready      watch.Value[[]netip.AddrPort]
	// lease is that of both controllers.
	lease      watch.Value[kube.ControllerLease]
	started    watch.Value[time.Time]
	components Components
}

func (v *voter) Load(context.Context) (datastore.Registry, error) { return v.registry, nil }

func (v *voter) ControllerLease(context.Context, string) (kube.ControllerLease, error) {
	lease := v.lease.Get()
	if lease.Version == "renewed" {
		lease.Version, lease.Renewed = lease.Host+time.Now().String(), time.Now()
	}
	return lease, nil
}

func (v *voter) FreeControllerLease(_ context.Context, name string, _ kube.ControllerLease) error {
	v.units.Note("free:" + name)
	return nil
}

func (*voter) MoveLabel(context.Context, string, string) error { return nil }

// timedUnits are systemd, whose units have all started at the same time.
type timedUnits struct {
	*unitstest.Manager
	started *watch.Value[time.Time]
}

func (u timedUnits) StartedAt(context.Context, units.Name) (time.Time, error) {
	return u.started.Get(), nil
}

func (timedUnits) LastWords(context.Context, units.Name) string { return "out of memory" }

func newVoter(t *testing.T) *voter {
	v := &voter{}
	keys, keysErr := pki.NewKeyring("home", pki.NewToken())
	secrets, secretsErr := pki.NewSecrets()
	_, key, keyErr := ed25519.GenerateKey(nil)
	if err := errors.Join(keysErr, secretsErr, keyErr, v.registry.Cluster.SealSecrets(keys, secrets)); err != nil {
		t.Fatal(err)
	}
	assignment := wiretest.Voters("a")
	assignment.Settings = assignment.Settings.WithDefaultRanges(nil)
	v.assignment.Set(assignment)
	v.self.Set(wiretest.Machine("a", wiretest.Unready).Report)
	v.contact.Set(wire.Contact{Admitted: true})
	v.etcd.Set(datastore.Status{Member: 'a', Leader: 'a'})
	held := map[string]pki.KeyPair{}
	v.components = Components{
		Surroundings: &v.around, ReadyServers: &v.ready, Connect: func(kube.Access) (API, error) { return v, nil }, Hostname: func() (string, error) { return "a", nil },
		Keys: keys, Key: key, Store: v, Units: timedUnits{&v.units, &v.started}, RunDir: t.TempDir(), Health: v.board.Reporter(), EtcdKeys: keys.Standing(),
		Config: new(watch.Value[config.Config]), Self: &v.self, Assignment: &v.assignment, Contact: &v.contact, Etcd: &v.etcd, Admin: &v.admin, FoundingToken: new(watch.Value[string]),
		Issue: func(label string, ca pki.Authority, leaf pki.Leaf) (_ pki.KeyPair, err error) {
			held[label], err = ca.Renew(time.Now(), leaf, held[label])
			return held[label], err
		},
	}
	return v
}

func (v *voter) expect(t *testing.T, after time.Duration, events string) {
	t.Helper()
	watchtest.Pass(after)
	if got := v.units.Events(); got != events {
		t.Fatalf("got %q, want %q", got, events)
	}
}

func (v *voter) start(t *testing.T) {
	t.Helper()
	watchtest.Run(t, v.components.Run)
	v.expect(t, 5*time.Second, "+kube-apiserver")
	watchtest.Expect(t, &v.board, health.APIServerNotReady, "")
	v.self.Set(wiretest.Machine("a", wiretest.Leads).Report)
	v.expect(t, 0, controllers)
	watchtest.Expect(t, &v.board, "", "")
}

func TestWhatRunsOutlastsTheLossOfQuorum(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVoter(t)
		v.start(t)
		v.etcd.Set(datastore.Status{})
		v.self.Set(wiretest.Machine("a", wiretest.Unready).Report)
		v.expect(t, time.Hour, "")
		if v.admin.Get().Server != "" {
			t.Error("others are sent to an API server that is not ready")
		}
	})
}

func TestAVoterThatLeavesStopsItsAddonsFirstAndItsAPIServerLast(t *testing.T) {
	for name, leave := range map[string]func(*voter){
		"it lost its vote": func(v *voter) { v.assignment.Set(wiretest.Voters("b")) },
		"it was removed":   func(v *voter) { v.contact.Set(wire.Contact{Admitted: true, Removed: true}) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v, leading := newVoter(t), false
				v.components.Hooks = []Hooks{{Leading: func(_ context.Context, plane *component.ControlPlane) {
					if now := plane != nil; now != leading {
						leading = now
						v.units.Note(map[bool]string{true: "+hook", false: "-hook"}[now])
					}
				}}}
				v.self.Set(wiretest.Machine("a", wiretest.Leads).Report)
				watchtest.Run(t, v.components.Run)
				v.expect(t, 0, "+kube-apiserver "+controllers+" +hook")
				leave(v)
				v.expect(t, 0, "-hook -nodeinit-addons -kube-scheduler -kube-controller-manager -kube-apiserver")
			})
		})
	}
}

func TestInARotationTheOldAPIServerHasEndedBeforeTheNewCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v, keys := newVoter(t), pki.Tokens{}
		var etcdKeys watch.Value[pki.Standing]
		v.components.EtcdKeys = &etcdKeys
		v.start(t)
		enter := func(phase pki.Phase) pki.Standing {
			keys.Phase = phase
			if err := v.components.Keys.Set(keys); err != nil {
				t.Fatal(err)
			}
			standing, assignment := v.components.Keys.Standing().Get(), v.assignment.Get()
			assignment.Keys.Standing = standing
			v.assignment.Set(assignment)
			return standing
		}
		keys = v.components.Keys.Tokens().Holding(pki.NewToken())
		enter(pki.Held)
		v.expect(t, time.Minute, "")

		trusted := enter(pki.Trusted)
		v.expect(t, time.Minute, "")
		if v.components.RunsWith(trusted) {
			t.Error("the turn is over before etcd has restarted")
		}
		etcdKeys.Set(trusted)
		v.expect(t, 0, "-nodeinit-addons -kube-scheduler -kube-controller-manager -kube-apiserver +kube-apiserver "+controllers)
		if !v.components.RunsWith(trusted) {
			t.Error("the turn does not end")
		}
	})
}

func TestTheAPIServerWaitsForTheClockAndForMigrations(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVoter(t)
		var migratable watch.Value[bool]
		v.components.Hooks = []Hooks{{Migrate: func(context.Context, []wire.Member) (bool, error) {
			if !migratable.Get() {
				return false, errors.New("etcd is full")
			}
			return true, nil
		}}}
		v.contact.Set(wire.Contact{Admitted: true, ClockOffset: -time.Minute})
		watchtest.Run(t, v.components.Run)
		v.expect(t, time.Minute, "")
		watchtest.Expect(t, &v.board, health.ClockSkew, "1m0s apart")

		v.contact.Set(wire.Contact{Admitted: true})
		v.expect(t, time.Minute, "")
		watchtest.Expect(t, &v.board, health.UnitFailing, "etcd is full")

		migratable.Set(true)
		v.expect(t, 2*time.Second, "+kube-apiserver")
	})
}

func TestAControllerThatKeepsExitingIsNamedAndHoldsNoOtherBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVoter(t)
		v.units.Crash(component.ControllerManagerUnit, "unknown flag: --typo")
		v.self.Set(wiretest.Machine("a", wiretest.Leads).Report)
		watchtest.Run(t, v.components.Run)
		v.expect(t, 0, "+kube-apiserver "+controllers)
		watchtest.Expect(t, &v.board, health.UnitFailing, "--typo")
	})
}

func TestTheAPIServerFollowsTheNodesAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v := newVoter(t)
		v.start(t)
		v.self.Set(wiretest.Machine("a", wiretest.At("z")).Report)
		v.expect(t, 0, "~kube-apiserver")
		if args := v.units.Spec(component.APIServerUnit).Args; !slices.Contains(args, "--advertise-address="+wiretest.IP("z").String()) {
			t.Errorf("it runs with %q", args)
		}
	})
}

func TestAMachineStaysSlowAcrossARestartOfTheDaemon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		leases := func(v *voter) string { return strings.Join(v.units.Spec(component.SchedulerUnit).Args, " ") }
		fast, slow, restarted := newVoter(t), newVoter(t), newVoter(t)
		fast.start(t)

		watchtest.Run(t, slow.components.Run)
		slow.expect(t, 2*slowStart, "+kube-apiserver")
		slow.self.Set(wiretest.Machine("a", wiretest.Leads).Report)
		slow.expect(t, 0, "weight:kube-apiserver "+controllers)

		restarted.components.RunDir = slow.components.RunDir
		restarted.start(t)
		if leases(slow) == leases(fast) || leases(restarted) != leases(slow) {
			t.Errorf("the fast has %s\nthe slow %s\nand after a restart %s", leases(fast), leases(slow), leases(restarted))
		}
	})
}
