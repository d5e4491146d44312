package config

import (
	"net/url"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

// OIDC is an OpenID Connect provider whose tokens the API servers take. The zero value is none.
type OIDC struct {
	// Issuer is spelt exactly as in the provider's tokens.
	Issuer   string
	ClientID string
	// UsernameClaim and GroupsClaim name the parts of a token that say who its holder is.
	UsernameClaim, GroupsClaim string
	// CA holds PEM certificates that are trusted in place of the system's.
	CA string
}

func (c *Config) decodeOIDC(v yamlnode.Value) error {
	if !v.IsMapping() {
		return v.Errorf("expected keys: write `oidc: {issuer: https://id.example.net, clientID: kubernetes}`")
	}
	o := &c.OIDC
	o.UsernameClaim, o.GroupsClaim = "email", "groups"
	word := func(into *string) func(yamlnode.Value) error {
		return func(v yamlnode.Value) (err error) {
			if *into, err = v.PublicText(); err == nil && !credential.MatchString(*into) {
				return v.Errorf("this holds a space or a character outside ASCII: copy it again")
			}
			return err
		}
	}
	err := decodeKeys(v, map[string]func(yamlnode.Value) error{
		"issuer": o.decodeIssuer, "clientID": word(&o.ClientID), "usernameClaim": word(&o.UsernameClaim), "groupsClaim": word(&o.GroupsClaim),
		"ca": func(v yamlnode.Value) (err error) {
			o.CA, err = certificates(v)
			return err
		},
	})
	if err == nil && (o.Issuer == "" || o.ClientID == "") {
		return v.Errorf("both issuer and clientID are needed: your provider shows them where it lists its clients")
	}
	return err
}

func (o *OIDC) decodeIssuer(v yamlnode.Value) (err error) {
	if o.Issuer, err = v.PublicText(); err != nil {
		return err
	}
	u, err := url.Parse(o.Issuer)
	switch {
	case err != nil || !strings.HasPrefix(o.Issuer, "https://") || u.Hostname() == "" || u.User != nil || strings.ContainsAny(o.Issuer, "?# "):
		return v.Errorf("this is not an issuer: write a URL such as https://id.example.net/realms/home, with no login, query or fragment")
	case strings.Contains(u.Path, "/.well-known/"):
		return v.Errorf("this is the address of the provider's description: write the value of \"issuer\" in it")
	}
	_, err = hostAndPort(v, u)
	return err
}

func encodeOIDC(c Config) any {
	o := c.OIDC
	return given(object{"issuer": o.Issuer, "clientID": o.ClientID, "usernameClaim": o.UsernameClaim, "groupsClaim": o.GroupsClaim, "ca": o.CA})
}
