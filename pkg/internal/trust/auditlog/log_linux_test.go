package auditlog

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/nodeinit/nodeinit/pkg/internal/base/watch/watchtest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// users returns the second word of each line, and leaves out what fill wrote.
func users(text string) (names string) {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 {
			names += words[1]
		}
	}
	return names
}

func expect(t *testing.T, l Log, lines int, want string) {
	t.Helper()
	var out strings.Builder
	must(t, l.Copy(t.Context(), &out, lines, false))
	if got := users(out.String()); got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}

// fill leaves no room in the current file.
func fill(t *testing.T, l Log) {
	t.Helper()
	text, err := os.ReadFile(l.current())
	must(t, err)
	must(t, os.WriteFile(l.current(), append(append(text, bytes.Repeat([]byte("x"), fileSize-len(text)-1)...), '\n'), 0o600))
}

func TestTheLogKeepsTwoFilesAndDropsTheOldest(t *testing.T) {
	l := Log(filepath.Join(t.TempDir(), "audit"))
	must(t, l.Append())
	if _, err := os.Stat(string(l)); err == nil {
		t.Error("something was written for no entry")
	}
	expect(t, l, 0, "")
	must(t, l.Append(Entry{User: "a"}, Entry{User: "b"}, Entry{User: "c"}))
	expect(t, l, 2, "bc")
	expect(t, l, 9, "abc")
	for _, step := range [][2]string{{"d", "abcd"}, {"e", "de"}} {
		fill(t, l)
		must(t, l.Append(Entry{User: step[0]}))
		expect(t, l, 0, step[1])
	}
	files, err := os.ReadDir(string(l))
	must(t, err)
	for _, file := range files {
		if info, err := file.Info(); err != nil || len(files) != 2 || info.Size() > fileSize || info.Mode().Perm() != 0o600 {
			t.Errorf("one of %d files is %+v, %v", len(files), info, err)
		}
	}
}

func TestALineThatAPowerFailureCutSpoilsNoOther(t *testing.T) {
	l := Log(t.TempDir())
	must(t, os.WriteFile(l.current(), []byte("2027-01-02T03:04:05.000Z a 192.0"), 0o600))
	must(t, l.Append(Entry{User: "b"}))
	expect(t, l, 0, "ab")
}

// feed is a writer that another goroutine can read.
type feed chan string

func (f feed) Write(p []byte) (int, error) {
	f <- string(p)
	return len(p), nil
}

func TestAFollowerGetsEachLineOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, out := Log(t.TempDir()), make(feed, 99)
		must(t, l.Append(Entry{User: "a"}, Entry{User: "b"}))
		watchtest.Run(t, func(ctx context.Context) error { return l.Copy(ctx, out, 1, true) })
		watchtest.Pass(poll)
		must(t, l.Append(Entry{User: "c"}))
		fill(t, l)
		must(t, l.Append(Entry{User: "d"}))
		watchtest.Pass(poll)
		must(t, l.Append(Entry{User: "e"}))
		watchtest.Pass(3 * poll)
		got := ""
		for len(out) > 0 {
			got += users(<-out)
		}
		if got != "bcde" {
			t.Errorf("got %q", got)
		}
	})
}
