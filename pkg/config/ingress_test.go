package config_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/config"
)

func TestIngress(t *testing.T) {
	c, err := decode(t, valid+"ingress: {address: 192.168.1.60/24, acme: {email: Me <me@example.net>}}")
	if want := (config.Ingress{Address: netip.MustParseAddr("192.168.1.60"), ACME: config.ACME{Email: "me@example.net"}}); err != nil || c.Ingress != want {
		t.Errorf("got %+v, %v", c.Ingress, err)
	}
	for text, want := range map[string]string{
		"ingress: false":                                                        "disable: [ingress]",
		"ingress: {addres5: 10.0.0.1}":                                          "address",
		"ingress: {address: photos.local}":                                      "is not an address",
		"ingress: {address: 'fd00::1'}":                                         "IPv4",
		"ingress: {address: 10.0.0.255}":                                        ".255",
		"ingress: {address: 10.0.0.5}\nvip: 10.0.0.5":                           "is the vip",
		"ingress: {address: 10.0.0.5}\nsubnet: 10.0.1.0/24":                     "not inside subnet",
		"ingress: {acme: true}":                                                 "email: me@example.net",
		"ingress: {acme: {directory: 'https://ca.example.net'}}":                "email is missing",
		"ingress: {acme: {email: me}}":                                          "not an email address",
		"ingress: {acme: {email: a@b.c, directory: 'http://ca.example.net'}}":   "not an ACME directory",
		"ingress: {acme: {email: a@b.c, directory: 'https://169.254.169.254'}}": "never contacts",
	} {
		if _, err := decode(t, valid+text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
