package coordinator

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

func zone(s *seed.Seed) any   { return cmp.Or(s.Config.Zone, "-") }
func flags(s *seed.Seed) any  { return s.Config.ExtraArgs["kubelet"] }
func subnet(s *seed.Seed) any { return s.Config.Subnet.Bits() }

func expectText(t *testing.T, got, pattern string) {
	t.Helper()
	if !regexp.MustCompile("^(?s:" + pattern + ")$").MatchString(got) {
		t.Fatalf("got %q, want %q", got, pattern)
	}
}

func TestAClusterAtRestWritesNothing(t *testing.T) {
	inWorld(t, "taints: a:NoSchedule", func(w *world) {
		before := w.Registry().Revision
		w.elect()
		watchtest.Pass(time.Hour)
		if after := w.Registry().Revision; after != before || w.happened() != "" {
			t.Errorf("it wrote %d times", after-before)
		}
	})
}

func TestSettingsOutliveALeaderThatDoesNotKnowThem(t *testing.T) {
	for _, card := range []string{"zone: home", "trustedNetworks: [198.51.100.0/24]\n  ingress: {address: 192.0.2.80}"} {
		inWorld(t, card, func(w *world) {
			want := w.Registry().Cluster.Settings
			want.APINames = []string{"changed.example"}
			w.resign()
			w.locked(func() {
				settings := &w.registry.Cluster.Settings
				settings.APINames, settings.TrustedNetworks, settings.Ingress = want.APINames, nil, cluster.IngressSettings{}
			})
			w.elect()
			w.settle()
			if got := w.Registry().Cluster.Settings; !reflect.DeepEqual(got, want) {
				t.Errorf("got %+v, want %+v", got, want)
			}
		})
	}
}

func TestAChangeReachesOneVoterThenAllThenThoseThatComeLater(t *testing.T) {
	inWorld(t, "zone: old", func(w *world) {
		w.machine("d").switchOff()
		watchtest.Pass(time.Minute)
		if took, _ := w.apply("zone: new\n  taints: a:NoSchedule"); took > 2*time.Second {
			t.Errorf("it took %s", took)
		}
		expectText(t, w.happened(), "b( [acw]){3}")
		if d, _ := w.status().Node("d"); !d.Behind {
			t.Error("the status does not show that d is behind")
		}
		w.machine("d").switchOn()
		w.add("e", "zone: old")
		w.add("f", "zone: mine")
		watchtest.Pass(5 * time.Second)
		w.expectAll(zone, "new new new new new new mine")
		expectText(t, fmt.Sprint(w.taints), `map\[(.:\[a:NoSchedule\] ?){7}\]`)
		w.apply("zone: new")
		expectText(t, fmt.Sprint(w.taints), `map\[(.:\[\] ?){7}\]`)
	})
}

func TestVotersRestartOneAtATimeAndRebootsTakeTurnsWithTheLeaderLast(t *testing.T) {
	inWorld(t, "", func(w *world) {
		took, _ := w.apply("extraArgs: {kubelet: [v=2]}")
		if expectText(t, w.happened(), "b c a( [dw]){2}"); took < 48*time.Second || took > time.Minute {
			t.Errorf("it took %s", took)
		}
		w.apply("subnet: 192.0.2.0/24")
		expectText(t, w.happened(), "reboot:d reboot:w reboot:b reboot:c reboot:a")
		w.expectAll(subnet, "24 24 24 24 24")
	})
}

func TestABadChangeStopsAtOneMachineAndUndoesItself(t *testing.T) {
	for text, want := range map[string][2]string{
		"extraArgs: {kubelet: [bad]}":       {"b b", "b went back, because kubelet keeps exiting: unknown flag: --bad"},
		"\nwrite_files: [{path: /etc/bad}]": {"b b", "b went back, because cannot write /etc/bad"},
		"subnet: 203.0.113.0/24":            {"reboot:d reboot:d", "d went back, because it lost the cluster with the change"},
	} {
		inWorld(t, "", func(w *world) {
			_, failure := w.apply("zone: new\n  controlPlanes: 5\n  " + text)
			expectText(t, failure, want[1])
			watchtest.Pass(time.Hour)
			expectText(t, w.happened(), want[0])
			w.expectAll(zone, "- - - - -")
			if got := w.Registry().Cluster.Settings.ControlPlanes; got != 3 {
				t.Errorf("the cluster has %d voters", got)
			}
			// The same again is a new try.
			_, failure = w.apply("zone: new\n  controlPlanes: 5\n  " + text)
			expectText(t, failure, want[1])
		})
	}
}

func TestAVIPThatCannotBeHeldIsTakenBack(t *testing.T) {
	inWorld(t, "vip: 192.0.2.50", func(w *world) {
		w.self.Update(func(r *wire.Report) {
			r.Conditions = []health.Condition{{Code: health.VIPInUse, Cause: "the VIP 192.0.2.51 is in use"}}
		})
		_, failure := w.apply("vip: 192.0.2.51")
		expectText(t, failure+" "+w.Registry().Cluster.Settings.VIP.String(), "the VIP 192.0.2.51 is in use 192.0.2.50")
		_, failure = w.apply("vip: 192.0.2.52")
		expectText(t, failure+w.Registry().Cluster.Settings.VIP.String(), "192.0.2.52")
	})
}

func TestAnEditedCardRescuesAMachineAndIsOneMoreRevision(t *testing.T) {
	inWorld(t, "zone: old", func(w *world) {
		w.apply("zone: new\n  labels: {a: b}")
		d := w.machine("d")
		for _, card := range []string{"zone: old\n  subnet: 203.0.113.0/24", "zone: old\n  subnet: 192.0.2.0/25"} {
			d.card = card
			d.switchOn()
			watchtest.Pass(time.Minute)
		}
		w.expectAll(subnet, "-1 -1 -1 25 -1")
		w.expectAll(zone, "new new new new new")
		history, err := w.coordinator.History(t.Context(), rpc.Caller{}, nil)
		must(t, err)
		expectText(t, fmt.Sprint(len(history), history[2].Keys, history[2].Author), `3 \[subnet\]d`)
	})
}

func TestAMachineThatRefusesLateHoldsUpNoLaterChange(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.machine("d").switchOff()
		watchtest.Pass(time.Minute)
		_, err := w.order("extraArgs: {kubelet: [bad]}", func(o *revision.Order) { o.Machine = "d" })
		must(t, err)
		w.settle()
		w.machine("d").switchOn()
		watchtest.Pass(time.Minute)
		_, failure := w.apply("zone: new")
		expectText(t, failure, "")
		w.expectAll(zone, "new new new - new")
	})
}

func TestPowerCutsAndElectionsLeaveOneWholeRevision(t *testing.T) {
	for run := range uint64(12) {
		inWorld(t, "", func(w *world) {
			random := rand.New(rand.NewPCG(run, 0))
			text := "zone: new\n  extraArgs: {kubelet: [v=2]}"
			if run%3 == 0 {
				text += "\n  subnet: 192.0.2.0/24"
			}
			_, err := w.order(text, nil)
			must(t, err)
			for range 4 {
				watchtest.Pass(time.Duration(random.Int64N(int64(20*time.Second))) + time.Nanosecond)
				m := w.machine(string("abcdw"[random.IntN(5)]))
				m.switchOff()
				w.elect()
				watchtest.Pass(time.Duration(random.Int64N(int64(20 * time.Second))))
				m.switchOn()
				if s := m.seed.Get(); (s.Config.Zone == "new") != (len(s.Config.ExtraArgs) > 0) {
					t.Fatalf("run %d: %s woke with a part of it", run, m.name)
				}
			}
			watchtest.Pass(30 * time.Minute)
			if _, failure := w.settle(); failure != "" {
				t.Logf("run %d: %s", run, failure)
				w.expectAll(flags, "[] [] [] [] []")
			} else {
				w.expectAll(flags, "[--v=2] [--v=2] [--v=2] [--v=2] [--v=2]")
			}
		})
	}
}

func TestWhatCannotBeAppliedIsRefusedByName(t *testing.T) {
	inWorld(t, "", func(w *world) {
		forMachine := func(name string) func(*revision.Order) { return func(o *revision.Order) { o.Machine = name } }
		for _, c := range []struct {
			text   string
			change func(*revision.Order)
			want   string
		}{
			{"podCIDR: 10.9.0.0/16", nil, "podCIDR cannot change.*10.244.0.0/16.*"},
			{"vip: 198.51.100.1", nil, "vip: .* outside the voters' networks.*"},
			{"loadBalancer: {addresses: 10.96.0.7}", nil, "loadBalancer: .* overlaps.*"},
			{"charts: {name: a, chart: a.tgz, archive: H4sI}", func(o *revision.Order) { o.Values[keys.Charts] = []byte(`[{"name":"a","chart":"a.tgz"}]`) }, "charts: a.tgz is not beside the seed.*"},
			{"manifests: ['kind: Pod']", nil, "manifests: item 1.*"},
			{"registries: {a.example.net: {username: me, password: '[hidden 3f2a]'}}", nil, "registries has .* only stands for a secret.*"},
			{"\nhostname: attic", forMachine("d"), ".*nodeinit node rename d attic.*"},
			{"role: control-plane", forMachine("w"), "role: w has a worker token.*"},
			{"", forMachine("x"), "there is no node named.*"},
			{"", func(o *revision.Order) { o.Undo = true }, "there is no revision to take back.*"},
			{"zone: a", func(o *revision.Order) { o.Expect = 7 }, ".*since the difference was shown.*"},
		} {
			_, err := w.order(c.text, c.change)
			expectText(t, fmt.Sprint(err), c.want)
		}
		_, err := w.order("extraArgs: {kubelet: [v=2]}", nil)
		must(t, err)
		_, err = w.order("zone: a", nil)
		expectText(t, fmt.Sprint(err), "revision 2 is still being rolled out.*")
		watchtest.Pass(20 * time.Second)
		_, err = w.order("", func(o *revision.Order) { o.Undo = true })
		must(t, err)
		w.settle()
		w.expectAll(flags, "[] [] [] [] []")
	})
}

func TestNoSecretShowsOrIsStoredInTheClearOrGoesToAWorker(t *testing.T) {
	text, err := os.ReadFile("../keys/testdata/user-data")
	must(t, err)
	inWorld(t, "", func(w *world) {
		plan, err := w.order(strings.TrimSpace(string(text)), func(o *revision.Order) {
			o.Values[keys.Network] = kube.Encode("wifis: {wlan0: {dhcp4: true, access-points: {home: {password: secret-of-wifi}}}}\n" +
				"tunnels: {wg0: {mode: wireguard, key: secret-of-a-tunnel, peers: [{keys: {public: p, shared: secret-of-a-peer}}]}}")
		})
		must(t, err)
		_, failure := w.settle()
		expectText(t, failure, "")
		shown, err := w.coordinator.Show(t.Context(), rpc.Caller{}, url.Values{})
		must(t, err)
		secret := regexp.MustCompile(`secret.{1,6}of|access-of|c2VjcmV0`)
		for what, text := range map[string]string{"the plan": fmt.Sprint(plan), "show": fmt.Sprint(shown), "etcd": fmt.Sprintf("%s%s", w.blobs, w.Registry().Config)} {
			if secret.MatchString(text) {
				t.Errorf("%s has %s", what, secret.FindString(text))
			}
		}
		expectText(t, fmt.Sprint(plan), `.*s3.bucket: abc.*Secret s \[hidden.*--max-pods=42.*/etc/a pi:users 4600.*Left out.*role, fqdn.*`)
		stored, err := os.ReadFile(datadir.Home(w.machine("w").dir).ConfigPath())
		must(t, err)
		if leaked := regexp.MustCompile(`"s3"|of-a-manifest|of-a-chart|of-a-flag|c2VjcmV0`).Find(stored); leaked != nil || !bytes.Contains(stored, []byte("a registry")) {
			t.Errorf("the worker has %s, or lacks its registry", leaked)
		}
	})
}

func TestThePlanNamesAChartsChangeAndTheReleaseThatStays(t *testing.T) {
	const shop = "{name: shop, chart: 'oci://example.net/shop', version: %s, values: {a: %[1]s}}"
	inWorld(t, "", func(w *world) {
		_, err := w.order(fmt.Sprintf("charts: ["+shop+", {name: till, chart: 'oci://example.net/till'}]", "1.0.0"), nil)
		must(t, err)
		w.settle()
		plan, err := w.order(fmt.Sprintf("charts: "+shop, "2.0.0"), nil)
		must(t, err)
		expectText(t, fmt.Sprint(plan.Changes[0].Added, plan.Changes[0].Left), `\[shop.values: \[hidden ....\] shop.version: 2.0.0\] \[Helm release default/till\]`)
	})
}

func TestALargeValueStaysOnAWorkersCard(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.add("w2", "registries: {a.example.net: {username: me, password: "+strings.Repeat("x", 2*revision.LargestFromWorker)+"}}")
		watchtest.Pass(time.Minute)
		w.apply("zone: new")
		w.expectAll(func(s *seed.Seed) any { return fmt.Sprint(s.Config.Zone, len(s.Config.Registries)) }, "new0 new0 new0 new0 new0 new1")
		for _, blob := range w.blobs {
			if len(blob) > revision.LargestFromWorker {
				t.Errorf("etcd has %d bytes of it", len(blob))
			}
		}
	})
}

func TestWhatALeaderWithoutRevisionsDidToTheSettingsBecomesOne(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.locked(func() { w.registry.Cluster.Settings.ControlPlanes = 5 })
		w.elect()
		watchtest.Pass(time.Minute)
		w.expectAll(func(s *seed.Seed) any { return s.Config.ControlPlanes }, "5 5 5 5 3")
	})
}

func TestAClusterFromBeforeTheFirewallIsOpenAgainOnlyByAnUndo(t *testing.T) {
	inWorld(t, "", func(w *world) {
		w.resign()
		w.locked(func() { w.registry.Config, w.registry.Cluster.Settings.TrustedNetworks = nil, nil })
		w.elect()
		watchtest.Pass(time.Minute)
		var open []bool
		for _, text := range []string{"zone: a", "trustedNetworks: 192.0.2.0/24", "undo: it", "trustedNetworks: 192.0.2.0/24", ""} {
			_, err := w.order(strings.TrimPrefix(text, "undo: it"), func(o *revision.Order) { o.Undo = text == "undo: it" })
			must(t, err)
			w.settle()
			open = append(open, w.Registry().Cluster.Settings.TrustsEveryone())
		}
		expectText(t, fmt.Sprint(open), `\[true false true false false\]`)
	})
}

func TestASysctlThatCutsAMachineOffIsWatchedAndUndoneByAReboot(t *testing.T) {
	inWorld(t, "", func(w *world) {
		_, failure := w.apply("\nwrite_files: [{path: /etc/sysctl.d/cut.conf}]")
		expectText(t, failure+": "+w.happened(), "b went back, because it lost the cluster with the change: b b reboot:b")
	})
}

func TestThePlanSaysWhatASettingCosts(t *testing.T) {
	inWorld(t, "vip: 192.0.2.50", func(w *world) {
		plan, err := w.order("controlPlanes: 1\n  disable: flannel\n  extraArgs: {kubelet: {feature-gates: Something=true}}", func(o *revision.Order) { o.DryRun = true })
		must(t, err)
		expectText(t, fmt.Sprint(plan), `.*controlPlanes .* \[3\] \[1\].*--feature-gates=Something=true.*2 of the 3 voters become workers.*stops flannel.*Nothing will answer at 192.0.2.50.*`)
		if w.status().Config.Revision != 1 {
			t.Error("a dry run has made a revision")
		}
	})
}

func TestAMachineThatWasOffCatchesUpByARestartOrThroughTheQueue(t *testing.T) {
	for text, want := range map[string]string{"extraArgs: {kubelet: [v=2]}": "c", "subnet: 192.0.2.0/24": "reboot:c"} {
		inWorld(t, "", func(w *world) {
			w.machine("c").switchOff()
			watchtest.Pass(time.Minute)
			_, err := w.order(text, func(o *revision.Order) { o.Machine = "c" })
			must(t, err)
			w.settle()
			w.machine("c").switchOn()
			watchtest.Pass(time.Hour)
			if c, _ := w.status().Node("c"); w.happened() != want || c.Behind {
				t.Errorf("%s: it is %+v", text, c)
			}
		})
	}
}
