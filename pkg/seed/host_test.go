package seed_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
	"github.com/nodeinit/nodeinit/pkg/seed"
	"github.com/nodeinit/nodeinit/test/certtest"
)

type (
	settings = hostconf.Settings
	users    = []hostconf.User
	keys     = []string
)

func file(content string, mode uint32) settings {
	return settings{Files: []hostconf.File{{Path: "/etc/x", Content: []byte(content), Mode: mode}}}
}

var hostKeys = map[string]settings{
	"fqdn: Pi.Example.NET.": {FQDN: "pi.example.net"},
	"hostname: pi.lan":      {FQDN: "pi.lan"},
	"hostname: 10.0.0.7":    {},
	"timezone: Europe/Oslo": {Timezone: "Europe/Oslo"},
	"timezone: Etc/GMT+5":   {Timezone: "Etc/GMT+5"},
	"ntp: {enabled: yes, pools: [b.example.net], servers: 10.0.0.1}": {NTP: keys{"10.0.0.1", "b.example.net"}},
	"ntp: {enabled: false, servers: [10.0.0.1]}":                     {},
	"ca-certs: {remove-defaults: true}":                              {Trust: hostconf.Trust{RemoveDefaults: true}},

	"user: ubuntu\nusers: [default]\nssh_authorized_keys: [" + key + "]":                                               {RootKeys: keys{key}, Users: users{{Name: "ubuntu", Keys: keys{key}, Sudo: true}}},
	"user: {name: pi, sudo: no, shell: /bin/bash, ssh_authorized_keys: [" + key + "]}":                                 {Users: users{{Name: "pi", Keys: keys{key}}}},
	"users: [{name: a, sudo: false, ssh_authorized_keys: [" + key + "]}, {name: b, sudo: ['ALL=(ALL) NOPASSWD:ALL']}]": {Users: users{{Name: "a", Keys: keys{key}}, {Name: "b", Sudo: true}}},
	"users: [{name: root, ssh_authorized_keys: " + key + "}, 'a, b']":                                                  {RootKeys: keys{key}, Users: users{{Name: "a", Sudo: true}, {Name: "b", Sudo: true}}},
	"users: {a: {ssh_authorized_keys: [" + key + "]}, b: true, c: false}":                                              {RootKeys: keys{key}, Users: users{{Name: "a", Keys: keys{key}, Sudo: true}, {Name: "b", Sudo: true}}},
	"write_files: [{path: /etc/x, permissions: 511}]":                                                                  file("", 0o777),
	"user: {ssh_authorized_keys: [" + key + "]}":                                                                       {RootKeys: keys{key}},

	"write_files: [{path: etc/../etc/x}]":                                                             file("", 0o644),
	"write_files:\n- path: /etc/x\n  permissions: '0755'\n  content: |2\n     “a”\n":                  file(" “a”\n", 0o755),
	"write_files: [{path: /etc/x, permissions: 0600, content: 007}]":                                  file("007", 0o600),
	"write_files: [{path: /etc/x, permissions: 640, content: \"a\\r\\n```\\n\"}]":                     file("a\r\n```\n", 0o640),
	"write_files: [{path: /etc/x, permissions: 420, encoding: base64, content: /wA=}]":                file("\xff\x00", 0o644),
	"write_files: [{path: /etc/x, encoding: gz+b64, content: " + inBase64(gzipped("a")) + "}]":        file("a", 0o644),
	"write_files: [{path: /etc/x, encoding: gzip, content: !!binary " + inBase64(gzipped("a")) + "}]": file("a", 0o644),
}

func TestCloudInitKeysAreReadAndCarriedOver(t *testing.T) {
	authority, _, _ := certtest.Write(t, t.TempDir())
	cases := map[string]settings{fmt.Sprintf("ca_certs: {trusted: [%q]}", "mine:\n"+authority+authority): {Trust: hostconf.Trust{Trusted: keys{authority, authority}}}}
	for text, want := range hostKeys {
		cases[text] = want
	}
	for text, want := range cases {
		s := parsed(t, texts{"user-data": block + text})
		if diff := cmp.Diff(want, s.Host, cmpopts.EquateEmpty()); diff != "" || len(s.Ignored)+len(s.Mistakes)+len(s.Warnings) > 0 {
			t.Errorf("%q: %v %v %v\n%s", text, s.Ignored, s.Mistakes, s.Warnings, diff)
		}
		if again, _, err := s.ForMachine(seed.ForJoining, ""); err != nil || !reflect.DeepEqual(again.Host, s.Host) {
			t.Errorf("%q is not carried over: %v", text, err)
		}
	}
}

func TestAMistakeCostsOnlyItsKey(t *testing.T) {
	bomb := "{path: /etc/x, encoding: gz+b64, content: " + inBase64(gzipped(strings.Repeat("a", 9<<20))) + "}"
	for text, want := range map[string]string{
		"timezone: Mars/Olympus":                                  "not a time zone",
		"timezone: ../../etc/shadow":                              "not a time zone",
		"ntp: {servers: [169.254.169.123]}":                       "metadata",
		`ntp: {servers: ["a\nRootDistanceMaxSec=1"]}`:             "not a machine's address",
		"ca_certs: {trusted: [nonsense]}":                         "PEM",
		"user: -o":                                                "not a user's name",
		"user: " + token:                                          "secret",
		`users: [{name: "a ALL"}]`:                                "not a user's name",
		"write_files: [{content: a}]":                             "needs a path",
		"write_files: [{path: /var/lib/nodeinit/seed.json}]":      "not a place",
		"write_files: [{path: /etc/../dev/sda}]":                  "not a place",
		"write_files: [{path: /etc/x, permissions: '999'}]":       "mode",
		"write_files: [{path: /etc/x, encoding: rot13}]":          "not an encoding",
		"write_files: [{path: /etc/x, encoding: gz, content: a}]": "damaged gzip",
		"write_files: [" + bomb + ", " + bomb + "]":               "16 MiB",
	} {
		s := parsed(t, texts{"user-data": block + text + "\n" + host})
		name, _, _ := strings.Cut(text, ":")
		if len(s.Mistakes) != 1 || s.Mistakes[0].Key != name || !strings.HasPrefix(s.Mistakes[0].Message, "user-data:5: ") {
			t.Errorf("%.60q: got %v", text, s.Mistakes)
			continue
		}
		expectError(t, s.Mistakes[0], want)
		if !cmp.Equal(s.Host, settings{RootKeys: keys{key}}, cmpopts.EquateEmpty()) {
			t.Errorf("%.60q: %s", text, cmp.Diff(s.Host, settings{RootKeys: keys{key}}))
		}
		if _, _, err := s.Derive(seed.ForSame); err == nil {
			t.Errorf("%.60q would be dropped from a new seed without a word", text)
		}
	}
	for _, text := range []string{"a: [", "version: 9", "\x00\x00\x00x"} {
		if s := parsed(t, texts{"user-data": clean, "network-config": text}); len(s.Mistakes) != 1 || s.Mistakes[0].Key != "network-config" {
			t.Errorf("%q: got %v", text, s.Mistakes)
		}
	}
}

func TestWhatIsPassedOverIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"user: {name: pi, passwd: hunter2}":                    "no password is set",
		"write_files: [{path: /usr/bin/x}]":                    "/usr/bin/x is not written",
		"write_files: [{path: /etc/x, source: {uri: u}}]":      "nothing is fetched",
		"write_files: [{path: /etc/netplan/a.yaml}]":           "as network-config",
		"user: {name: pi, sudo: 'ALL=(root) /usr/bin/uptime'}": "gives no sudo",
		"user: {name: pi, sudo: null}":                         "gets no sudo",
		"ntp: {ntp_client: chrony}":                            "timesyncd",
	} {
		s := parsed(t, texts{"user-data": block + text})
		if len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], want) || strings.Contains(s.Warnings[0], "hunter") || len(s.Mistakes)+len(s.Host.Files) > 0 {
			t.Errorf("%q: got %q and %v", text, s.Warnings, s.Mistakes)
		}
	}
}

func TestOnlyOneMachineGetsAStaticAddress(t *testing.T) {
	const wifi = "wifis: {wlan0: {dhcp4: true, access-points: {home: {password: open sesame}}}}"
	for network, shared := range map[string]bool{wifi: true, "ethernets: {eth0: {addresses: [10.0.0.2/24]}}": false} {
		s := parsed(t, texts{"user-data": block + "fqdn: a.example.net", "network-config": gzipped(network)})
		more, leftOut := derived(t, s, seed.ForJoining)
		if (more.Host.Network != nil) != shared || slices.Contains(leftOut, "network-config") == shared || more.Hostname+more.Host.FQDN != "" {
			t.Errorf("%s: got %v without %q", network, more.Host.Network, leftOut)
		}
		one, _, err := s.ForMachine(seed.ForJoining, "b")
		if err != nil || one.Host.Network == nil || one.Hostname != "b" || one.Host.FQDN != "b.example.net" || one.Config.InitialNodes != 0 {
			t.Errorf("%s: got %+v, %v", network, one, err)
		}
		if shown := fmt.Sprintf("%+v %v", s, s.Host.Network); strings.Contains(shown, "sesame") {
			t.Error(shown)
		}
	}
}

func TestWorkerSeedRefusesTheTokenInAFile(t *testing.T) {
	worker, _ := derived(t, parsed(t, texts{"user-data": block}), seed.ForWorkers)
	s := parsed(t, texts{"user-data": string(worker.Files["user-data"]) + "write_files: [{path: /etc/x, encoding: gz+b64, content: " + inBase64(gzipped(token)) + "}]"})
	_, _, err := s.Derive(seed.ForWorkers)
	expectError(t, err, "also in write_files")
}

func TestLongListsAreReadQuickly(t *testing.T) {
	var words []string
	for i := range 200_000 {
		words = append(words, fmt.Sprint("w", i))
	}
	began := time.Now()
	s := parsed(t, texts{
		"user-data":      block + "users: " + strings.Join(words, ",") + "\nssh_authorized_keys: |\n  " + key + strings.Join(words[:100_000], "\n  "+key),
		"network-config": "config: [{type: physical, name: a, subnets: [{type: dhcp, dns_search: " + strings.Join(words, " ") + "}]}]",
	})
	// Time that grew with the square would be minutes.
	if took := time.Since(began); len(s.Mistakes) != 2 || len(s.Host.RootKeys) != 100_000 || took > 40*time.Second {
		t.Errorf("after %s: %v", took, s.Mistakes)
	}
}

func FuzzCloudInitKeys(f *testing.F) {
	for text := range hostKeys {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := seed.Parse(texts{"nodeinit.yaml": bareBlock, "user-data": text}.files())
		if err != nil || len(s.Mistakes) > 0 {
			return
		}
		words := append([]string{s.Host.FQDN, s.Host.Timezone}, s.Host.NTP...)
		for _, user := range s.Host.Users {
			words = append(words, user.Name)
		}
		if strings.ContainsAny(strings.Join(words, ""), " \t\r\n\"'$%\\") {
			t.Fatalf("unsafe text in %q", words)
		}
		// It may refuse, and must not panic.
		_, _, _ = s.ForMachine(seed.ForWorkers, "")
	})
}

// Imager writes this unless one asks for sudo without a password.
func TestANullForSudoIsNo(t *testing.T) {
	s := parsed(t, texts{"user-data": block + "user: {name: pi, sudo: null, ssh_authorized_keys: [" + key + "]}"})
	if len(s.Host.RootKeys) > 0 || s.Host.Users[0].Sudo || len(s.Host.Users[0].Keys) != 1 {
		t.Errorf("got %+v", s.Host)
	}
}
