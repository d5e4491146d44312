package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
)

func TestOIDC(t *testing.T) {
	ca := certificate(t)
	for text, want := range map[string]config.OIDC{
		"": {},
		// A token's issuer is compared letter by letter, so its capitals and its last slash stay.
		"{issuer: 'https://ID.example.net:8443/o/Home/', clientID: 0123}": {
			Issuer: "https://ID.example.net:8443/o/Home/", ClientID: "0123", UsernameClaim: "email", GroupsClaim: "groups",
		},
		fmt.Sprintf("{issuer: https://id.example.net, clientID: k, usernameClaim: sub, groupsClaim: 'https://example.net/roles', ca: %q}", ca): {
			Issuer: "https://id.example.net", ClientID: "k", UsernameClaim: "sub", GroupsClaim: "https://example.net/roles", CA: ca,
		},
	} {
		if got, err := decode(t, valid+"oidc: "+text); err != nil || got.OIDC != want {
			t.Errorf("%s: got %+v, %v", text, got.OIDC, err)
		}
	}
}

func TestOIDCMistakes(t *testing.T) {
	const sound = "issuer: https://id.example.net, clientID: k, "
	for text, want := range map[string]string{
		"https://id.example.net":                                          "expected keys",
		"{issuer: https://id.example.net}":                                "both issuer and clientID",
		"{clientID: k}":                                                   "both issuer and clientID",
		"{issuer: id.example.net, clientID: k}":                           "not an issuer",
		"{issuer: http://id.example.net, clientID: k}":                    "not an issuer",
		"{issuer: 'https://me:hunter2@id.example.net', clientID: k}":      "not an issuer",
		"{issuer: 'https://id.example.net?realm=a', clientID: k}":         "not an issuer",
		"{issuer: https://a.example.net/.well-known/openid, clientID: k}": "provider's description",
		"{issuer: https://id.example.net, clientID: my client}":           "holds a space",
		"{" + sound + "ca: /etc/ca.pem}":                                  "not a PEM certificate",
		"{" + sound + "clientSecret: hunter2}":                            "unknown key",
	} {
		if _, err := decode(t, valid+"oidc: "+text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q and no password", text, err, want)
		}
	}
}
