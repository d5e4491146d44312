package datadir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/join/founding"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// founderHome is that of n2, which founded a cluster that n1 has joined.
func founderHome(t *testing.T) Home {
	t.Helper()
	home := Home(t.TempDir())
	_, err := home.Wake(board("a"))
	must(t, err)
	must(t, home.FoundingFile().Save(founding.Record{Founded: true}))
	must(t, home.MembershipFile().Save(Membership{Assignment: wire.Assignment{ClusterID: "one", Name: "n2", Members: []wire.Member{{Name: "n2"}, {Name: "n1"}}}}))
	return home
}

func TestAMachineThatHasKnownAClusterFoundsNone(t *testing.T) {
	for name, test := range map[string]struct {
		forget func(Home) error
		founds bool
	}{
		"reset":          {forget: func(h Home) error { return errors.Join(h.resetOrder().Save("earlier"), h.FinishReset("now", nil)) }},
		"a copied disk":  {forget: Home.BecomeNewNode},
		"another's seed": {forget: func(h Home) error { return errors.Join(h.BecomeNewNode(), h.StartOver()) }, founds: true},
	} {
		home := founderHome(t)
		must(t, test.forget(home))
		// The second is another board, which starts a blank disk over once more.
		for _, mac := range []string{"a", "b"} {
			memory := wakeAndReboot(t, home, board(mac))
			self := founding.Statement{ID: memory.Identity.ID(), InitialNodes: 1, Record: memory.Founding}
			self.Fitness.Role = "auto"
			got := founding.Next(founding.View{Self: self, Listening: time.Hour})
			if memory.InCluster() || (got.Action == founding.Found) != test.founds || !test.founds && !strings.Contains(got.Condition.Remedy, "Power on n1") {
				t.Errorf("%s, in the board %s: %+v", name, mac, got)
			}
		}
	}
}

func TestANodeWipesVolumesOnlyByForce(t *testing.T) {
	dir := t.TempDir()
	refusal := func(order error) string {
		volumes, err := volumesIn(dir)
		return refuseWipe(order, volumes, err)
	}
	must(t, os.Mkdir(filepath.Join(dir, ".deleted"), 0o700))
	if got := refusal(rpc.ErrReset); got != "" {
		t.Errorf("with no volume: %q", got)
	}
	must(t, os.Mkdir(filepath.Join(dir, "pvc-1_default_photos"), 0o700))
	if plain, forced := refusal(rpc.ErrReset), refusal(rpc.ErrForcedReset); !strings.Contains(plain, "photos") || forced != "" {
		t.Errorf("with a volume: %q, and by force %q", plain, forced)
	}
	if refuseWipe(rpc.ErrReset, nil, fs.ErrPermission) == "" {
		t.Error("volumes that cannot be listed count as none")
	}
}

func TestARemovedMachineKeepsItsVolumesAndNoSecret(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g"
	home := founderHome(t)
	running, err := seed.New(seed.Options{Cluster: "home", SSHAuthorizedKeys: []string{key}})
	must(t, err)
	must(t, home.keepFiles(running.Files))
	secrets := []string{"backups/one", "node/etcd/db", "node/credentials.json", "node.aside-1/etcd/db", "etc/cni/multus.d/kubeconfig"}
	for _, name := range append(secrets, "volumes/pvc-1/photo") {
		must(t, state.WriteFile(filepath.Join(string(home), name), []byte("content"), 0o600))
	}
	removal := Removal{Cluster: "home", Fingerprint: Fingerprint(running.Config)}
	cards := 0
	eraseCard := func() error { cards++; return nil }

	_, err = home.Erase(Removal{Refused: "it holds volumes"}, running, eraseCard)
	must(t, err)
	for range 2 {
		removal, err = home.Erase(removal, running, eraseCard)
		must(t, err)
	}
	if _, err := os.Stat(filepath.Join(string(home), "etc/cni")); err != nil {
		t.Errorf("a folder that is mounted in /etc is gone: %v", err)
	}
	if cards != 1 {
		t.Errorf("the card was erased %d times", cards)
	}
	for _, name := range append(secrets, "volumes/pvc-1/photo") {
		if _, err := os.Stat(filepath.Join(string(home), name)); (err == nil) != strings.HasPrefix(name, "volumes") {
			t.Errorf("%s: %v", name, err)
		}
	}
	kept, mayAsk, err := home.SeedAfterRemoval(removal, func(seed.Kept) (seed.Found, error) { return seed.Found{}, seed.ErrNotFound })
	must(t, err)
	if mayAsk || kept.Config.Token == running.Config.Token || len(kept.Host.RootKeys) != 1 {
		t.Errorf("it may ask: %t; its seed is %+v", mayAsk, kept)
	}
	if _, mayAsk, _ := home.SeedAfterRemoval(removal, func(seed.Kept) (seed.Found, error) { return seed.Found{Seed: running}, nil }); !mayAsk {
		t.Error("with its seed put back, it cannot be reset")
	}
}
