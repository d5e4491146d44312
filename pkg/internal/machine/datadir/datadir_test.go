package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/join/founding"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func board(macs ...string) cluster.Hardware { return cluster.Hardware{MACs: macs} }

func wakeAndReboot(t *testing.T, home Home, in cluster.Hardware) Memory {
	t.Helper()
	memory, err := home.Wake(in)
	if errors.Is(err, ErrCopied) {
		memory, err = home.Wake(in)
	}
	must(t, err)
	return memory
}

func TestWake(t *testing.T) {
	for name, test := range map[string]struct {
		member        bool
		board         cluster.Hardware
		sameID, moved bool
	}{
		"the same board":            {true, board("a"), true, false},
		"one more adapter":          {true, board("a", "b"), true, false},
		"a member in another board": {true, board("b"), true, true},
		"a copy of a blank disk":    {false, board("b"), false, false},
	} {
		home := Home(filepath.Join(t.TempDir(), "nodeinit"))
		own := []string{filepath.Join(string(home), "machine-id"), filepath.Join(string(home), "../ssh/host-key")}
		for _, path := range own {
			must(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, nil, 0o600)))
		}
		first, err := home.Wake(board("a"))
		must(t, err)
		must(t, home.FoundingFile().Save(founding.Record{Attempt: 1, Founded: test.member}))
		for range 2 { // A reboot must not settle whether the disk is a copy.
			got := wakeAndReboot(t, home, test.board)
			for _, path := range own {
				if _, err := os.Stat(path); (err == nil) != test.sameID {
					t.Errorf("%s: %s: %v", name, path, err)
				}
			}
			sameID, sameRecord := got.Identity.ID() == first.Identity.ID(), got.Founding.Attempt == 1
			if sameID != test.sameID || sameRecord != test.sameID || got.Moved != test.moved {
				t.Errorf("%s: same ID %t, same record %t, moved %t", name, sameID, sameRecord, got.Moved)
			}
		}
	}
}

func TestAMemberThatLostItsKeyDoesNotMakeAnother(t *testing.T) {
	home := Home(t.TempDir())
	must(t, home.FoundingFile().Save(founding.Record{Founded: true}))
	if _, err := home.Wake(board("a")); err == nil {
		t.Error("it woke")
	}
	if _, err := os.Stat(home.IdentityFile().Path); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("an identity was written: %v", err)
	}
}
