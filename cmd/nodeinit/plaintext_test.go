//go:build !node

package main

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
)

func TestOutputCannotSteerATerminal(t *testing.T) {
	for given, want := range map[string]string{
		"a\tb\nköln 東京":        "a\tb\nköln 東京",
		"\x1b]0;title\a\r\x7f": `\u001b]0;title\u0007\u000d\u007f`,
		"\u009b2J \u202eright": `\u009b2J \u202eright`,
		"\x9b2J":               "\ufffd2J",
	} {
		var got strings.Builder
		out := &plainText{to: &got}
		for i := range len(given) {
			_, _ = out.Write([]byte{given[i]})
		}
		if got.String() != want {
			t.Errorf("got %q, want %q", got.String(), want)
		}
	}
}

func TestFilteredJSONKeepsItsMeaning(t *testing.T) {
	const value = "\x1b \x7f \u009b \u202e"
	var text strings.Builder
	var got string
	if err := writeJSON(&plainText{to: &text}, value); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal([]byte(text.String()), &got); err != nil || got != value || strings.Contains(text.String(), "\u009b") {
		t.Errorf("%q is read as %q, %v", text.String(), got, err)
	}
}

func TestANodeCannotForgeLinesOfTheStatus(t *testing.T) {
	status := func(text string) string {
		return formatStatus(api.Status{Nodes: []api.Node{{Name: text, Arch: text, Version: text, Conditions: []api.Condition{{Code: text, Cause: text, Remedy: text}}}}})
	}
	if got, want := status("a\n\t\x1bb"), status("a   b"); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
