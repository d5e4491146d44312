package auditlog

import (
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
)

func TestACallersTextStaysOneShortField(t *testing.T) {
	at := time.Date(2027, 1, 2, 4, 4, 5, 0, time.FixedZone("", 3600))
	for user, want := range map[string]string{
		"zoë":                     "zoë",
		"":                        "-",
		"kim as lee":              `"kim as lee"`,
		"kim\n2027":               `"kim\n2027"`,
		"\x1b[2J\xff":             `"\x1b[2J\xff"`,
		strings.Repeat("ë", 9999): strings.Repeat("ë", longestField),
	} {
		got := Entry{Time: at, User: user, From: "192.0.2.1", Verb: "get", Result: "ok"}.String()
		if got != "2027-01-02T03:04:05.000Z "+want+" 192.0.2.1 get - ok" {
			t.Errorf("got %s, want the user %s", got, want)
		}
	}
	token := pki.NewToken()
	if got := (Entry{Object: strings.Repeat("-", longestField-40) + token}).String(); strings.Contains(got, token[8:24]) {
		t.Errorf("a token shows in %s", got)
	}
}
