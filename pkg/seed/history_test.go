package seed_test

import (
	"encoding/binary"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

func TestANewTokenChangesNoOtherByte(t *testing.T) {
	fresh := seed.NewToken()
	with := func(value string) string { return strings.Replace(clean, token, value, 1) }
	wrapped := func(s string) string { return with(s[:30] + "\n    " + s[30:]) }
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	for name, saved := range map[string]func(string) string{
		"plain":             with,
		"quoted":            func(s string) string { return with(`"` + s + `" # Keep it safe.`) },
		"folded":            func(s string) string { return with(">-\n    " + s[:9] + "\n    " + s[9:]) },
		"wrapped":           wrapped,
		"wrapped by a tool": func(s string) string { return with(`"` + s[:30] + "\\\n    " + s[30:] + `"`) },
		"from a web page":   func(s string) string { return strings.ReplaceAll(wrapped(s), "  ", "\u00a0\u00a0") },
		"BOM and CRLF":      func(s string) string { return windows(wrapped(s)) },
		"UTF-16LE":          func(s string) string { return inUTF16(binary.LittleEndian, windows(wrapped(s))) },
		"UTF-16BE":          func(s string) string { return inUTF16(binary.BigEndian, windows(wrapped(s))) },
		"Latin-1 comment":   func(s string) string { return "# caf\xe9\n" + with(s) },
		"in a comment too":  func(s string) string { return with(s) + "# " + s },
		"JSON":              func(s string) string { return `{"nodeinit":{"cluster":"home","token":"` + s + `"}}` },
		"a MIME part":       func(s string) string { return multipart(part("text/cloud-config", with(s))) },
	} {
		dir := folder(t, texts{"user-data": saved(token), "meta-data": "instance-id: a"})
		file := filepath.Join(dir, "user-data")
		for _, path := range []string{dir, file} {
			got, err := seed.Retokened(path, fresh)
			if want := saved(string(fresh)); err != nil || len(got) != 1 || string(got[file]) != want {
				t.Errorf("%s: got %q, %v, want %q", name, got, err, want)
			}
		}
		if string(read(t, file)) != saved(token) {
			t.Errorf("%s: the file was written", name)
		}
	}
	shouted := write(t, filepath.Join(t.TempDir(), "home.yaml"), []byte(with(strings.ToUpper(token))))
	if got, err := seed.Retokened(shouted, fresh); err != nil || string(got[shouted]) != with(string(fresh)) {
		t.Errorf("in capitals: got %q, %v", got, err)
	}
}

func TestASeedThatCannotTakeANewTokenSaysWhy(t *testing.T) {
	for path, want := range map[string]string{
		folder(t, texts{"user-data": inBase64(clean)}):           "packed or encoded",
		folder(t, texts{"user-data": gzipped(clean)}):            "packed or encoded",
		image(t, texts{"user-data": clean}, isoScript):           "is an image",
		image(t, texts{"user-data": clean}, fatScript):           "is an image",
		folder(t, texts{"user-data": block + "  role: chief\n"}): "user-data:5",
	} {
		_, err := seed.Retokened(path, seed.NewToken())
		expectError(t, err, want)
	}
}

func TestFormerTokensAsPeopleKeepThem(t *testing.T) {
	a, b := string(seed.NewToken()), string(seed.NewToken())
	current := config.Config{Cluster: "home", Token: token}
	stolen := seed.History{Former: []string{a, b}, Pending: seed.PendingTheft}
	written, done := string(stolen.Text()), seed.History{Former: stolen.Former}
	cases := map[string]seed.History{
		written:             stolen,
		string(done.Text()): done,
		"\ufeff" + strings.ReplaceAll(written, "\n", "\r\n"): stolen,
		inUTF16(binary.LittleEndian, "\ufeff"+written):       stolen,
		strings.ToUpper(written):                             stolen,
		"\n  " + a + " # of 2026\n\n" + b + "\tstolen  ":     stolen,
		b + "\n" + a + " being-replaced\n" + b:               done,

		"":                            {},
		string(seed.History{}.Text()): {},
		// The command ended between the history and the seed, so nothing is pending.
		a + "\n" + b + "\n" + token + " being-replaced": done,
	}
	for text, want := range cases {
		dir := folder(t, texts{"user-data": clean, "home.former-tokens": text, "office.former-tokens": "another cluster's"})
		for _, path := range []string{dir, filepath.Join(dir, "user-data")} {
			if got, err := seed.ReadHistory(path, current); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%q: got %q, %q, %v", text, got.Former, got.Pending, err)
			}
		}
	}
	if got, err := seed.ReadHistory(t.TempDir(), current); err != nil || got.Former != nil {
		t.Errorf("with no file: %q, %v", got.Former, err)
	}
	if shown := fmt.Sprintf("%v %+v %#v", stolen, &stolen, stolen); strings.Contains(shown, a) {
		t.Errorf("it prints as %s", shown)
	}
}

func TestADamagedFormerTokenIsNamedByItsLine(t *testing.T) {
	worker, _ := derived(t, parsed(t, texts{"user-data": clean}), seed.ForWorkers)
	for _, line := range []string{token[:40], token[:10] + "2" + token[11:], token + " lost", string(worker.Config.Token)} {
		dir := folder(t, texts{"home.former-tokens": "# Mine.\r\n" + line})
		_, err := seed.ReadHistory(dir, config.Config{Cluster: "home", Token: seed.NewToken()})
		expectError(t, err, "home.former-tokens: line 2")
		if got, err := seed.ReadHistory(dir, worker.Config); err != nil || got.Former != nil {
			t.Errorf("a worker seed has %q, %v", got.Former, err)
		}
	}
}
