package follower

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

func TestVerdicts(t *testing.T) {
	restart, reboot := keys.Needs{Restarts: []string{"kubelet"}}, keys.Needs{Reboot: true}
	for want, e := range map[string]evidence{
		"false ":                        {needs: restart, calm: 10 * time.Second, age: time.Minute, lost: time.Minute},
		"true ":                         {calm: 1},
		"true it lost the cluster":      {needs: reboot, booted: true, lost: 3 * time.Minute},
		"true no other machine":         {needs: reboot, booted: true, lost: 3 * time.Minute, unreached: true},
		"true kubelet exits":            {needs: restart, calm: time.Minute, crash: "kubelet exits"},
		"true it did not get Ready":     {needs: restart, age: 4 * time.Minute},
		"false":                         {needs: reboot, booted: true, slowness: 5, age: 40 * time.Minute, lost: 9 * time.Minute},
		"true cannot write a file, say": {troubled: time.Minute, trouble: "cannot write a file, say"},
	} {
		if over, failure := verdict(e); !strings.HasPrefix(fmt.Sprint(over, " ", failure), want) || want == "true " && failure != "" {
			t.Errorf("got %t and %q, want %q", over, failure, want)
		}
	}
}

func TestATrialThatKeepsRestartingEndsAndItsBootWithIt(t *testing.T) {
	good := keys.Values{"zone": []byte(`"good"`)}
	s := Stored{Card: good.Digests(), Good: revision.Document{Values: good}, Trial: &Trial{Document: revision.Document{Digest: "bad"}, Needs: keys.Needs{Reboot: true}, StagedIn: "first"}}
	if s = s.wake(good, true, "first"); s.onTrial("first") {
		t.Fatal("it runs before the reboot")
	}
	for range mostStarts {
		if s = s.wake(good, true, "second"); !s.onTrial("second") {
			t.Fatal("it was given up early")
		}
	}
	if s = s.wake(good, true, "second"); s.Trial != nil || s.Refused.Digest != "bad" || s.RebootFrom != "second" {
		t.Errorf("got %+v", s)
	}
}

func TestARemovedMachineKeepsItsUsersAndNothingOfTheClusters(t *testing.T) {
	card, err := seed.Parse(seed.Files{"user-data": []byte("nodeinit: {cluster: home, zone: a, controlPlanes: 5, token: " + pki.NewToken() + "}\nusers: [revoked]")})
	if err != nil {
		t.Fatal(err)
	}
	file := File(datadir.Home(t.TempDir()))
	stored, _ := storedFor(card, true)
	stored.Good.Values = keys.Values{"users": []byte(`["current"]`), keys.Manifests: []byte(`["a secret"]`)}
	if err := file.Save(stored); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		last, err := AfterRemoval(file, card)
		text, _ := os.ReadFile(file.Path)
		if err != nil || last.Host.Users[0].Name != "current" || bytes.Contains(text, []byte("a secret")) {
			t.Fatalf("got %v, %v and %s", err, last.Host.Users, text)
		}
	}
	// If a restore takes it in again, its card must not pass for an edit to the cluster.
	stored, _, _ = file.Load()
	values, _ := keys.Of(card)
	if back := stored.wake(values, true, "boot"); len(back.Edited) > 0 || string(back.Good.Values["zone"]) != `"a"` {
		t.Errorf("got %+v", back)
	}
}

type hidesNothing struct{ Machine }

func (hidesNothing) Hide([]string) {}

func TestACardThatLosesTheFullTokenLosesWhatCameWithIt(t *testing.T) {
	full, err := seed.Parse(seed.Files{"user-data": []byte("nodeinit: {cluster: home, token: " + pki.NewToken() + "}")})
	if err != nil {
		t.Fatal(err)
	}
	worker, _, deriveErr := full.Derive(seed.ForWorkers)
	f := Follower{File: File(datadir.Home(t.TempDir())), Boot: "b", Machine: hidesNothing{}, Loader: new(grub), SetStatus: func(wire.ConfigStatus) {}}
	stored, _ := storedFor(full, true)
	stored.Good.Values = keys.Values{"zone": []byte(`"kept"`), keys.Files: []byte(`[{"path": "/etc/a", "content": "password: a-secret"}]`)}
	if err := errors.Join(deriveErr, f.File.Save(stored)); err != nil {
		t.Fatal(err)
	}
	running, err := f.Wake(worker, true)
	if text, _ := os.ReadFile(f.File.Path); err != nil || running.Config.Zone != "kept" || bytes.Contains(text, []byte("a-secret")) {
		t.Errorf("got %v and %s", err, text)
	}
}
