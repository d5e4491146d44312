package seed_test

import (
	"bytes"
	"encoding/binary"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/seed"
)

// withPassword has it on line 6.
func withPassword(password string) string {
	return block + "  registries:\n    a.example.net: {username: me, password: " + password + "}\n"
}

func passwordOf(s *seed.Seed) string { return string(s.Config.Registries["a.example.net"].Password) }

func inUTF32(text string) string {
	out, _ := binary.Append(nil, binary.LittleEndian, []rune(text))
	return string(out)
}

func TestABadByteInAValueIsAnErrorWithItsLine(t *testing.T) {
	bad := withPassword("caf\xe9")
	for name, c := range map[string]struct{ text, want string }{
		"password":           {"# caf\xe9\n" + bad, "user-data:7: this line has a byte that is not UTF-8"},
		"after a UTF-8 mark": {"\ufeff" + bad, "user-data:6: this line has a byte"},
		"in gzip and base64": {inBase64(gzipped(bad)), "user-data:6: this line has a byte"},
		"in a MIME part":     {multipart(part("text/plain", bad)), "user-data (part 1):6: this line has a byte"},
		"in a key":           {block + "caf\xe9: x", "user-data:5: this line has a byte"},
		"deep in a file":     {block + "write_files:\n- path: /etc/x\n  content: |\n    a\n    caf\xe9\n", "user-data:9: this line has a byte"},
		"half a surrogate":   {inUTF16(binary.LittleEndian, "\ufeff"+block+"zone: a") + "\x00\xd8b\x00", "user-data:5: this line has a byte"},
		"UTF-16, no mark":    {inUTF16(binary.BigEndian, clean), "save a seed as UTF-8"},
		"UTF-32":             {inUTF32("\ufeff" + clean), "save a seed as UTF-8"},
	} {
		t.Run(name, func(t *testing.T) {
			_, err := seed.Parse(texts{"user-data": c.text}.files())
			expectError(t, err, c.want)
		})
	}
	s := parsed(t, texts{"user-data": clean, "network-config": "wifis: {wlan0: {access-points: {home: {password: open s\xe9same}}}}"})
	if len(s.Mistakes) != 1 || s.Host.Network != nil {
		t.Fatalf("a Wi-Fi password was guessed at: %v", s.Mistakes)
	}
	expectError(t, s.Mistakes[0], "network-config:1: this line has a byte")
}

func TestSoundValuesAreReadBesideBadBytes(t *testing.T) {
	for text, want := range map[string]string{
		withPassword("café") + "# caf\xe9":                       "café",
		"\ufeff" + withPassword("café") + "  zone: a # caf\xe9":  "café",
		inUTF16(binary.BigEndian, "\ufeff"+withPassword("café")): "café",
		withPassword("a\ufffd"):                                  "a\ufffd",
	} {
		if got := passwordOf(parsed(t, texts{"user-data": text})); got != want {
			t.Errorf("%q: got %q", text, got)
		}
	}
}

func TestAStoredSeedKeepsItsMeaning(t *testing.T) {
	const script = "#!/bin/sh\necho caf\xe9"
	for name, text := range map[string]string{
		"Windows-1252":    withPassword("caf\xe9\x80"),
		"mixed":           withPassword("café\x80"),
		"UTF-16, no mark": inUTF16(binary.LittleEndian, withPassword("café€")),
		"UTF-32":          inUTF32("\ufeff" + withPassword("café€")),
		"wrapped":         inBase64(gzipped(withPassword("caf\xe9\x80"))),
		"in parts": multipart(part("text/x-shellscript", script), part("text/plain", host),
			"Content-Transfer-Encoding: base64\n"+part("text/plain", inBase64(withPassword("caf\xe9\x80")))),
	} {
		t.Run(name, func(t *testing.T) {
			card := texts{"user-data": text, "meta-data": "local-hostname: pi-a", "network-config": "wifis: {wlan0: {access-points: {home: {password: open s\xe9same}}}}"}
			kept := seed.Migrate(card.files())
			stored, err := seed.Parse(kept.Files)
			if err != nil || passwordOf(stored) != "café€" || !reflect.DeepEqual(stored.Host.Network.Passwords(), []string{"open sésame"}) {
				t.Fatalf("got %+v, %v", stored, err)
			}
			if name == "in parts" && (len(stored.SSHAuthorizedKeys) != 1 || !reflect.DeepEqual(stored.Ignored, []string{"text/x-shellscript"})) {
				t.Errorf("a part was lost: %+v", stored)
			}

			// The card still has the old bytes, boot after boot, and another of its files is edited.
			root := t.TempDir()
			card["meta-data"] = "local-hostname: pi-b"
			for file, content := range card {
				write(t, filepath.Join(root, seedFolder, file), []byte(content))
			}
			for range 2 {
				found, err := kept.FindIn(root)
				if err != nil || passwordOf(found.Seed) != "café€" || len(found.Seed.Mistakes) > 0 {
					t.Fatalf("got %+v, %v", found.Seed, err)
				}
				kept = kept.After(found)
			}

			write(t, filepath.Join(root, seedFolder, "user-data"), []byte(withPassword("n\xe9w")))
			_, err = kept.FindIn(root)
			expectError(t, err, "user-data:6: this line has a byte")
		})
	}
	if kept := seed.Migrate(texts{"user-data": gzipped(clean)}.files()); !bytes.Equal(kept.Files["user-data"], []byte(gzipped(clean))) || len(kept.Converted) > 0 {
		t.Error("a seed in UTF-8 was rewritten")
	}
}

func TestTheLastReleaseGetsASeedThatItCanRead(t *testing.T) {
	plain := parsed(t, texts{"user-data": block + "hostname: cellar\n"})
	if got := (seed.Kept{Files: plain.Files}).ForFormat1(); !reflect.DeepEqual(got, plain.Files) {
		t.Errorf("a seed without new keys became %q", got)
	}
	newer := parsed(t, texts{"user-data": block + "  trustedNetworks: []\n  ingress: {address: 10.0.0.6}\n  disable: ingress\n  proxy: {url: 'http://proxy.example.net'}\nhostname: cellar\n"})
	older, err := seed.Parse(seed.Kept{Files: newer.Files}.ForFormat1())
	if err != nil || !reflect.DeepEqual(older.Config, plain.Config) || older.Hostname != "cellar" {
		t.Errorf("got %+v and %v", older, err)
	}
}
