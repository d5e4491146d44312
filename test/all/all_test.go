//go:build linux

// Package all checks the script behind `make test-all`, on a checkout whose suites take no time.
package all

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// The suite "long" interrupts the script, as Ctrl-C would, unless the file "finish" is there.
const makefile = `
good bad long:
	@echo $@ >>dist/ran
	@[ $@ != bad ] || { echo '--- FAIL: TestThatFails (1.00s)'; exit 1; }
	@[ $@ != long ] || [ -e dist/finish ] || kill -TERM $$(cat dist/pid)
	@[ $@ != long ] || echo 'conformance: 7 of 7 tests passed'
`

func TestARunResumesUntilTheCheckoutChanges(t *testing.T) {
	// Go's test cache notices only the files that the test itself reads.
	script, err := os.ReadFile("../../scripts/test-all.sh")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	shell := func(commands string) string {
		t.Helper()
		cmd := exec.Command("sh", "-ec", commands)
		cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "SCRIPT=" + string(script), "MAKEFILE=" + makefile}
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%s: %v\n%s", commands, err, output)
		}
		return strings.Join(strings.Fields(string(output)), " ")
	}
	shell(`printf %s "$MAKEFILE" >Makefile; echo dist >.gitignore; mkdir dist
		git init -q; git add .; git -c user.name=test -c user.email=test@example.net commit -qm first`)

	const table = "SUITE RESULT MINUTES good passed 0 bad FAILED 0 TestThatFails long passed 0 7 of 7 tests passed status 1"
	for _, step := range []struct{ before, want string }{
		{":", "status 130 ran good bad long"},
		{"touch dist/finish", table + " ran long"},
		{":", table + " ran"},
		{"rm dist/all/bad.result", table + " ran bad"},
		{"echo '# an edit' >>Makefile", table + " ran good bad long"},
		{"touch untracked.go", table + " ran good bad long"},
	} {
		got := shell(step.before + `; : >dist/ran
			sh -c 'echo $$ >dist/pid; exec bash -c "$SCRIPT" test-all.sh dist/all good bad long' >dist/output || echo status $? >>dist/output
			sed '/with its log in/d' dist/output; echo ran; cat dist/ran`)
		if got != step.want {
			t.Fatalf("after %q:\n got %s\nwant %s", step.before, got, step.want)
		}
	}
}
