package netplan

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/rogpeppe/go-internal/txtar"
	"sigs.k8s.io/yaml"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

func read(text string) (*Config, error) {
	documents, err := new(yamlnode.Parser).Parse("network-config", text)
	if err != nil || len(documents) == 0 {
		return nil, err
	}
	return Read(documents[0])
}

func plain(t *testing.T, text []byte) (value any) {
	t.Helper()
	if err := yaml.Unmarshal(text, &value); err != nil {
		t.Fatal(err)
	}
	return value
}

func samples(t testing.TB) map[string]*txtar.Archive {
	paths, _ := filepath.Glob("testdata/*.txtar")
	all := map[string]*txtar.Archive{}
	for _, path := range paths {
		all[path], _ = txtar.ParseFile(path)
	}
	if len(all) == 0 {
		t.Fatal("no samples")
	}
	return all
}

// test/e2e gives the same samples to the image's generator.
func TestSamples(t *testing.T) {
	for name, sample := range samples(t) {
		config, err := read(string(sample.Files[0].Data))
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		got, err := json.Marshal(config)
		if diff := cmp.Diff(plain(t, sample.Files[1].Data), plain(t, got)); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestFilesThatConfigureNothing(t *testing.T) {
	for _, text := range []string{"version: 1", "network:", "network: {config: disabled}", "version: 2\nwifis: {renderer: networkd}", "version: 1\nconfig: [{type: nameserver, address: [1.1.1.1]}]"} {
		if config, err := read(text); config != nil || err != nil {
			t.Errorf("%q: got %v, %v", text, config, err)
		}
	}
}

func TestMistakes(t *testing.T) {
	const eth0, wlan0, v1 = "ethernets:\n  eth0:\n    ", "wifis:\n  wlan0:\n    ", "version: 1\nconfig:\n- "
	for text, want := range map[string]string{
		"version: 3":                                                ":1: version",
		"ethernet: {}":                                              `nearest valid key is "ethernets"`,
		eth0 + "dhcp: true":                                         `:3: unknown key "dhcp": the nearest valid key is "dhcp4"`,
		eth0 + "dhcp4: maybe":                                       ":3: dhcp4",
		eth0 + "addresses: [10.0.0.1]":                              "with the length of its network",
		eth0 + "routes: [{to: x}]":                                  "not an address",
		eth0 + "set-name: lan":                                      "needs match",
		eth0 + `match: {name: "a\nDHCP=no"}`:                        "line break",
		eth0 + `nameservers: {search: "a b"}`:                       "DNS domain",
		"ethernets: {../../etc/x: {}}":                              "not a name for an interface",
		"ethernets: {sixteen-letters-: {}}":                         "up to 15",
		"ethernets: {a: {}}\nbonds: {a: {}}":                        ":2: two interfaces",
		"bonds: {b: {interfaces: [x]}}":                             "x is not another interface",
		"ethernets: {a: {}}\nvlans: {v: {link: a, id: 5000}}":       "up to 4094",
		wlan0 + "dhcp4: true":                                       "no access-points",
		wlan0 + "access-points: {a: {password: hunter2}}":           "8 to 63",
		wlan0 + `access-points: {"a\nb": {}}`:                       "line break",
		wlan0 + "access-points: {a: {password: !hunter2 }}":         "in quotes",
		wlan0 + "access-points: {a: {password: &hunter2 }}":         "in quotes",
		wlan0 + "access-points: {a: {password: *hunter2 }}":         "in quotes",
		wlan0 + "auth:\n      password: #hunter2\n    dhcp4: true":  "in quotes",
		wlan0 + "access-points: {a: {password:hunter2}}":            "space after the colon",
		wlan0 + "regulatory-domain: NO; reboot":                     "not a country",
		v1 + "{name: a}":                                            ":3: config: this entry needs type",
		v1 + "{type: wifi, name: a}":                                "not a type",
		v1 + "{type: physical, name: a, mac_address: 1:2}":          "not a MAC",
		v1 + "{type: physical, name: a, subnets: [{type: static}]}": "needs address",
		v1 + "{type: physical, name: a, subnets: [{type: static, address: 10.0.0.1, netmask: 255.0.255.0}]}": "no netmask",
		v1 + "{type: bond, name: a, params: {bond-mode: fast}}":                                              "active-backup",
		v1 + "{type: route, destination: 10.0.0.0/8, gateway: 10.0.0.1}":                                     "no interface has an address",
	} {
		if _, err := read(text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestForMachine(t *testing.T) {
	pi := []Adapter{{Name: "wlan0", Wireless: true}, {Name: "end0", MAC: "02:00:00:00:00:01"}}
	for _, test := range []struct {
		devices, matched string
		absent           []string
	}{
		{"eth0: {}", "end0", nil},
		{"eth0: {}, eth1: {}, eth2: {optional: true}", "end0", []string{"eth1"}},
		{"eth0: {}, end0: {}", "", []string{"eth0"}},
		{"eth0: {match: {macaddress: '02:00:00:00:00:01'}}", "", nil},
		{"eth0: {match: {macaddress: '02:00:00:00:00:02'}}", "", []string{"eth0"}},
		{"eth0: {match: {name: 'e*'}}, ens18: {}", "e*", []string{"ens18"}},
	} {
		config, err := read("ethernets: {" + test.devices + "}")
		if err != nil {
			t.Fatal(err)
		}
		before, _ := config.File()
		file, absent, err := config.ForMachine(pi)
		var got struct {
			Network struct {
				Ethernets map[string]struct {
					Match    struct{ Name string }
					Critical bool
				}
			}
		}
		if err != nil || yaml.Unmarshal(file, &got) != nil {
			t.Fatal(err, string(file))
		}
		if eth0 := got.Network.Ethernets["eth0"]; eth0.Match.Name != test.matched || !eth0.Critical || !slices.Equal(absent, test.absent) {
			t.Errorf("%s: %q are absent from\n%s", test.devices, absent, file)
		}
		if after, _ := config.File(); string(after) != string(before) {
			t.Errorf("%s: the configuration itself changed", test.devices)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, sample := range samples(f) {
		f.Add(string(sample.Files[0].Data))
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, err := read(text)
		if err != nil || config == nil {
			return
		}
		file, fileErr := config.File()
		_, jsonErr := json.Marshal(config)
		_, _, machineErr := config.ForMachine([]Adapter{{Name: "end0"}})
		again, err := read(string(file))
		if fileErr != nil || jsonErr != nil || machineErr != nil || err != nil {
			t.Fatal(fileErr, jsonErr, machineErr, err)
		}
		if second, _ := again.File(); string(second) != string(file) {
			t.Fatalf("%s\nbecame\n%s", file, second)
		}
	})
}

func TestANetworksNameIsTheSameAsBytesOrAsCharacters(t *testing.T) {
	for _, name := range []string{`"Caf\xC3\xA9 \xE2\x98\x95"`, `"Caf\xE9 \u2615"`, "Café ☕"} {
		config, err := read("{version: 2, wifis: {wlan0: {access-points: {" + name + ": {}}}}}")
		if err != nil {
			t.Fatal(name, err)
		}
		if file, _ := config.File(); !strings.Contains(fmt.Sprint(plain(t, file)), "[Café ☕:") {
			t.Errorf("%s became %s", name, file)
		}
	}
}
