package lab

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

func configAfter(t *testing.T, userData []byte, changes ...string) config.Config {
	t.Helper()
	files, err := Seed{Set: changes}.files("n1", userData)
	if err != nil {
		t.Fatal(err)
	}
	parsed, err := seed.Parse(files)
	if err != nil {
		t.Fatal(err)
	}
	if parsed.Hostname != "n1" {
		t.Errorf("the hostname is %q", parsed.Hostname)
	}
	return parsed.Config
}

func labUserData(t *testing.T) []byte {
	t.Helper()
	userData, err := newUserData("007", 3, nil)
	if err != nil {
		t.Fatal(err)
	}
	return userData
}

func TestSetChangesTheBlock(t *testing.T) {
	userData := labUserData(t)
	if plain := configAfter(t, userData); plain.Cluster != "007" || plain.InitialNodes != 3 || plain.VIP.String() != VIP {
		t.Errorf("the lab's seed is %+v", plain)
	}
	got := configAfter(t, userData, "vip=", "initialNodes=1", "zone=NO", "apiNames=[a.test, b.test]", "peers=", "never.there=",
		"labels.gone=x", `labels.example\.net/rack=a`, "labels.gone=")
	if got.VIP.IsValid() || got.InitialNodes != 1 || got.Zone != "NO" || !slices.Equal(got.APINames, []string{"a.test", "b.test"}) ||
		len(got.Labels) != 1 || got.Labels["example.net/rack"] != "a" {
		t.Errorf("the changed seed is %+v", got)
	}
}

func TestSetRefusesMistakes(t *testing.T) {
	for change, want := range map[string]string{
		"vip":             "KEY=VALUE",
		"=1":              "KEY=VALUE",
		"labels..a=1":     "KEY=VALUE",
		"peers=[a":        "not YAML",
		"zone=#1":         "comment",
		"vip.address=1":   "vip has no keys",
		"controlPlanes=2": "controlPlanes",
		"controlPlane=3":  "controlPlanes",
		"token=":          "token",
	} {
		if _, err := newUserData("lab", 3, []string{change}); !errors.Is(err, ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", change, err, want)
		}
	}
}

func TestSeedIsOneThing(t *testing.T) {
	for _, wrong := range []Seed{{None: true, Set: []string{"zone=a"}}, {None: true, Files: seed.Files{}}, {Files: seed.Files{"../user-data": nil}}} {
		if _, err := wrong.files("n1", labUserData(t)); !errors.Is(err, ErrInvalid) {
			t.Errorf("%+v: got %v", wrong, err)
		}
	}
}

func TestStanding(t *testing.T) {
	userData := labUserData(t)
	lab := configAfter(t, userData)
	keys, err := pki.NewKeyring(lab.Cluster, string(lab.Token))
	if err != nil {
		t.Fatal(err)
	}
	for change, want := range map[string]standing{
		"initialNodes=":               mayVote,
		"role=control-plane":          mayVote,
		"role=worker":                 worker,
		"token=" + keys.WorkerToken(): worker,
		"token=" + pki.NewToken():     outsider,
		"cluster=other":               outsider,
	} {
		if got := standingOf(configAfter(t, userData, "initialNodes=", change), lab); got != want {
			t.Errorf("%q: standing %d, want %d", change, got, want)
		}
	}
}

func TestImpliedVoters(t *testing.T) {
	for controlPlanes, want := range map[int][]int{1: {0, 1, 1, 1, 1, 1, 1}, 3: {0, 1, 1, 3, 3, 3, 3}, 5: {0, 1, 1, 3, 3, 5, 5}} {
		for eligible := range want {
			if got := impliedVoters(eligible, controlPlanes); got != want[eligible] {
				t.Errorf("%d eligible, at most %d: %d voters, want %d", eligible, controlPlanes, got, want[eligible])
			}
		}
	}
}
