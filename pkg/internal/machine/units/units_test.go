package units

import (
	"bytes"
	"strings"
	"testing"
	"time"
)

func TestArgumentsAreQuotedTwice(t *testing.T) {
	for want, args := range map[string][]string{
		`ARGS=""`:                   nil,
		`ARGS="\"--a=b c\" \"\""`:   {"--a=b c", ""},
		`ARGS="\"say \\\"hi\\\"\""`: {`say "hi"`},
		`ARGS="\"a\\\\b\""`:         {`a\b`},
		"ARGS=\"\\\"\\$x\\`\\\"\"":  {"$x`"},
	} {
		if got := string(environment(args)); got != want+"\n" {
			t.Errorf("%q: got %s, want %s", args, got, want)
		}
	}
}

func TestOnlyLiveFilesChangeWithoutARestart(t *testing.T) {
	digest := func(key, live string, args ...string) []byte {
		return Spec{Args: args, Files: []File{{Name: "key", Content: []byte(key)}, {Name: "live", Content: []byte(live), Live: true}}}.Digest()
	}
	base := digest("k", "l", "a b")
	if !bytes.Equal(base, digest("k", "new", "a b")) {
		t.Error("a live file restarts the unit")
	}
	if bytes.Equal(base, digest("new", "l", "a b")) || bytes.Equal(base, digest("k", "l", "a", "b")) {
		t.Error("a new key or argument does not restart the unit")
	}
}

func TestCrashLoop(t *testing.T) {
	var log crashLog
	for _, step := range []struct {
		second   int64
		restarts uint32
		looping  bool
	}{
		{0, 1, false}, {5, 2, false},
		{40, 2, false}, {45, 3, false}, // The calm ended the streak.
		{50, 5, true}, {70, 5, true}, {85, 5, false},
		{90, 8, true}, {91, 0, false}, // A start by hand resets systemd's count.
	} {
		if got := log.observe(time.Unix(step.second, 0), step.restarts); got != step.looping {
			t.Fatalf("%+v: got %t", step, got)
		}
	}
}

func TestLastWords(t *testing.T) {
	for journal, want := range map[string]string{
		"":           "it left no message",
		"one\ntwo\n": "two",
		"panic: old\npanic: bad page\ngoroutine 1:\n": "panic: bad page",
		`{"level":"fatal","msg":"wal"}` + "\nbye":     `{"level":"fatal","msg":"wal"}`,
		"x" + strings.Repeat("é", 400):                "x" + strings.Repeat("é", 149),
	} {
		if got := lastWords(journal); got != want {
			t.Errorf("%q: got %q, want %q", journal, got, want)
		}
	}
}
