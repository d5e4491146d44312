//go:build linux

package proc

import (
	"os/exec"
	"path/filepath"
	"testing"
)

func TestKillSparesAProcessThatReusedThePID(t *testing.T) {
	dir := t.TempDir()
	current, stale := Record(filepath.Join(dir, "current")), Record(filepath.Join(dir, "stale"))
	if err := Detach(exec.Command("sleep", "60"), current, filepath.Join(dir, "log")); err != nil {
		t.Fatal(err)
	}
	id, _, err := current.file().Load()
	if err != nil {
		t.Fatal(err)
	}
	id.Started = "1"
	if err := stale.file().Save(id); err != nil {
		t.Fatal(err)
	}
	if err := stale.Kill(); err != nil || stale.Alive() || !current.Alive() {
		t.Errorf("killing by a stale record: %v; stale alive %t, current alive %t", err, stale.Alive(), current.Alive())
	}
	if err := current.Kill(); err != nil || current.Alive() {
		t.Errorf("killing by the current record: %v; alive %t", err, current.Alive())
	}
}
