package keys

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

var token = pki.NewToken()

func parse(t *testing.T, block, rest, network string) *seed.Seed {
	t.Helper()
	s, err := seed.Parse(seed.Files{
		"user-data":      []byte("nodeinit:\n  cluster: home\n  token: " + token + "\n  " + block + "\n" + rest),
		"network-config": []byte(network),
	})
	if err != nil || len(s.Mistakes) > 0 {
		t.Fatal(err, s)
	}
	return s
}

func valuesOf(t *testing.T, s *seed.Seed) Values {
	t.Helper()
	values, err := Of(s)
	if err != nil {
		t.Fatal(err)
	}
	return values
}

func everyKey(t *testing.T) *seed.Seed {
	text, err := os.ReadFile("testdata/user-data")
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, "", string(text), "wifis: {wlan0: {dhcp4: true, access-points: {007: {password: '012345678'}}}}")
}

func TestEveryKeyComesBackAsItWas(t *testing.T) {
	want := everyKey(t)
	values := valuesOf(t, want)
	for _, key := range All {
		if values[key.Name] == nil {
			t.Errorf("testdata/user-data lacks %s", key.Name)
		}
		if key.Scope != config.Cluster && key.Scope != config.Machine {
			t.Errorf("%s has the scope %q", key.Name, key.Scope)
		}
	}
	var sent Values
	text, err := json.Marshal(values)
	if err := errors.Join(err, json.Unmarshal(text, &sent)); err != nil {
		t.Fatal(err)
	}
	got, err := sent.Seed(parse(t, "zone: other", "timezone: UTC", ""))
	if err != nil {
		t.Fatal(err)
	}
	if !reflect.DeepEqual(got.Config, want.Config) || !reflect.DeepEqual(got.Host, want.Host) {
		t.Errorf("these differ: %q", Differing(valuesOf(t, got).Digests(), values.Digests()))
	}
	// What Settings leaves out would never reach a machine.
	if fields := reflect.TypeFor[hostconf.Settings]().NumField(); fields != len(hostKeys) {
		t.Errorf("there are %d keys for %d of the host's settings", len(hostKeys), fields)
	}
}

// A card is known by its digests, so another encoding would make each card look edited after an upgrade.
func TestDigestsNeverChange(t *testing.T) {
	want, _ := os.ReadFile("testdata/digests")
	var got strings.Builder
	digests := valuesOf(t, everyKey(t)).Digests()
	for _, key := range All {
		fmt.Fprintln(&got, key.Name, digests[key.Name])
	}
	if got.String() != string(want) {
		t.Errorf("only lines for new keys may be added to testdata/digests:\n%s", &got)
	}
}

func TestAllSpellingsOfAValueAreOne(t *testing.T) {
	for _, pair := range [][2]string{
		{"", "controlPlanes: '3'\n  replaceAfter: 600s\n  role: Auto\n  labels: {}\n  peers: []\n  backup: {keep: 7}\n  extraArgs: {kubelet: []}\n  registries: {}"},
		{"peers: a.example.net", "peers: [a.example.net] # one"},
		{"labels: {a: 1, b: c}", "labels: {b: c, a: '1'}"},
		{"taints: a=b:NoSchedule", "taints: [{key: a, value: b, effect: NoSchedule}]"},
		{"extraArgs: {kubelet: {v: 2}}", "extraArgs: {kubelet: [--v=2]}"},
		{"vip: 10.0.0.9/24\n  images: nginx", "vip: 10.0.0.9\n  images: docker.io/library/nginx:latest"},
	} {
		if names := Differing(valuesOf(t, parse(t, pair[0], "", "")).Digests(), valuesOf(t, parse(t, pair[1], "", "")).Digests()); len(names) > 0 {
			t.Errorf("%q: %q differ", pair[1], names)
		}
	}
}

func TestAChangeTakesTheLeastThatWorks(t *testing.T) {
	const flag = "extraArgs: {kube-apiserver: {audit-policy-file: /etc/audit.yaml}}\n"
	file := func(path, content string) string {
		return fmt.Sprintf("\nwrite_files: [{path: %s, content: %s}]", path, content)
	}
	for _, c := range []struct{ before, after, want string }{
		{"", "labels: {a: b}\n  taints: a:NoSchedule\n  manifests: a\n  vip: 10.0.0.9\n  role: worker\n  peers: a\nusers: [pi]\ntimezone: UTC", "{[] false false}"},
		{"", "extraArgs: {kubelet: {v: 2}}", "{[kubelet] false false}"},
		{"registries: {a.example.net: {plainHTTP: true}}", "", "{[containerd nodeinit-addons] false false}"},
		{"", "subnet: 10.0.0.0/24", "{[] true false}"},
		{"role: edge", "", "{[] true false}"},
		{"role: edge", "role: edge\n  peers: a", "{[] true false}"},
		{file("/etc/a", "a"), file("/etc/a", "b"), "{[] false false}"},
		{flag + file("/etc/audit.yaml", "a"), flag + file("/etc/audit.yaml", "b"), "{[kube-apiserver] false false}"},
		{"", file("/etc/sysctl.d/a.conf", "a"), "{[] false true}"},
		{file("/etc/sysctl.d/a.conf", "a"), "", "{[] true true}"},
		{"", file("/etc/systemd/network/a.network", "a"), "{[] true false}"},
	} {
		before, after := parse(t, c.before, "", ""), parse(t, c.after, "", "")
		if got := fmt.Sprint(NeedsOf(Differing(valuesOf(t, before).Digests(), valuesOf(t, after).Digests()), before, after)); got != c.want {
			t.Errorf("from %q to %q: got %s, want %s", c.before, c.after, got, c.want)
		}
	}
}

func TestEverySettingIsAKey(t *testing.T) {
	values := valuesOf(t, everyKey(t))
	again, err := Values{}.WithSettings(SettingsOf(everyKey(t).Config))
	if names := Differing(again.Digests(), Values{}.With(values, Settings).Digests()); err != nil || len(names) > 0 {
		t.Errorf("%q differ (%v)", names, err)
	}
	// The others are set at founding: the two ranges, and SeccompDefault.
	if fields := reflect.TypeFor[cluster.Settings]().NumField(); fields != len(Settings)+3 {
		t.Errorf("there are %d keys for %d settings", len(Settings), fields)
	}
}

func TestTheManualHasARowForEachKeyAsItIsDeclared(t *testing.T) {
	manual, err := os.ReadFile("../../../../docs/configuration.md")
	if err != nil {
		t.Fatal(err)
	}
	rows := map[string][]string{}
	var order []string
	for _, key := range All {
		scope := map[config.Scope]string{config.Cluster: "The cluster", config.Machine: "The cluster, or one machine"}[key.Scope]
		if key.Own {
			scope = "One machine"
		}
		name, takes := key.Name, "Nothing"
		switch whole, _, isFlags := strings.Cut(key.Name, "."); {
		case isFlags:
			name, takes = whole, "A restart of that component"
		case key.Reboots:
			takes = "A reboot"
		case len(key.Restarts) > 0:
			takes = "A restart of `" + strings.Join(key.Restarts, "` and `") + "`"
		}
		cells := " | " + scope + " | " + takes + " |\n"
		if rows[cells] == nil {
			order = append(order, cells)
		}
		rows[cells] = slices.Compact(append(rows[cells], "`"+name+"`"))
	}
	var table strings.Builder
	for _, cells := range order {
		table.WriteString("| " + strings.Join(rows[cells], ", ") + cells)
	}
	if !strings.Contains(string(manual), table.String()) {
		t.Errorf("the table in docs/configuration.md must be:\n%s", &table)
	}
}
