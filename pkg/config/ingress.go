package config

import (
	"net/mail"
	"net/netip"
	"net/url"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

// Ingress configures the proxy that serves Ingresses and Gateways.
type Ingress struct {
	Address netip.Addr
	ACME    ACME
}

// ACME is an account with a certificate authority, for public names. The zero value is none.
type ACME struct {
	Email string
	// Directory is empty for Let's Encrypt.
	Directory string
	// CA holds PEM certificates that are trusted for the directory, in place of the system's.
	CA string
}

func (c *Config) decodeIngress(v yamlnode.Value) error {
	if !v.IsMapping() {
		return v.Errorf("expected keys: write `ingress: {address: 192.168.1.60}`. To go without, write `disable: [ingress]`")
	}
	return decodeKeys(v, map[string]func(yamlnode.Value) error{"address": c.Ingress.decodeAddress, "acme": c.Ingress.ACME.decode})
}

func (i *Ingress) decodeAddress(v yamlnode.Value) (err error) {
	if i.Address, err = floatingAddress(v); err != nil {
		return err
	}
	if !i.Address.Is4() || i.Address.As4()[3]%255 == 0 {
		return v.Errorf("%s cannot be used: take a free IPv4 address that does not end in .0 or .255", i.Address)
	}
	return nil
}

func (a *ACME) decode(v yamlnode.Value) error {
	const example = "write `acme: {email: me@example.net}`, by which you accept the authority's terms"
	if !v.IsMapping() {
		return v.Errorf("expected keys: " + example)
	}
	err := decodeKeys(v, map[string]func(yamlnode.Value) error{
		"email": a.decodeEmail, "directory": a.decodeDirectory,
		"ca": func(v yamlnode.Value) (err error) {
			a.CA, err = certificates(v)
			return err
		},
	})
	if err == nil && a.Email == "" {
		return v.Errorf("email is missing: " + example)
	}
	return err
}

func (a *ACME) decodeEmail(v yamlnode.Value) error {
	text, err := v.PublicText()
	if err != nil {
		return err
	}
	address, err := mail.ParseAddress(text)
	if err != nil {
		return v.Errorf("%q is not an email address: write one such as me@example.net", text)
	}
	a.Email = address.Address
	return nil
}

func (a *ACME) decodeDirectory(v yamlnode.Value) (err error) {
	if a.Directory, err = v.PublicText(); err != nil {
		return err
	}
	u, err := url.Parse(a.Directory)
	if err != nil || u.Scheme != "https" || u.Hostname() == "" || u.User != nil {
		return v.Errorf("this is not an ACME directory: write a URL such as https://ca.example.net/acme/directory, with no login")
	}
	if address, err := netip.ParseAddr(u.Hostname()); err == nil && IsLinkLocalOrMetadata(address) {
		return v.Errorf("%s is a link-local or cloud metadata address, which a node never contacts", address)
	}
	_, err = hostAndPort(v, u)
	return err
}

func (c *Config) checkIngress(given map[string]yamlnode.Value) error {
	switch address, v := c.Ingress.Address, given["ingress"]; {
	case !address.IsValid():
	case address == c.VIP:
		return v.Errorf("its address is the vip: use another free one, or leave it out")
	case c.Subnet.IsValid() && !c.Subnet.Contains(address):
		return v.Errorf("%s is not inside subnet %s: use a free address of it", address, c.Subnet)
	case slices.ContainsFunc(slices.Concat(c.PodCIDR, c.ServiceCIDR), func(p netip.Prefix) bool { return p.Contains(address) }):
		return v.Errorf("%s is inside podCIDR or serviceCIDR: use a free address of the machines' network", address)
	}
	return nil
}

func encodeIngress(c Config) any {
	a, all := c.Ingress.ACME, given(object{"address": c.Ingress.Address})
	if a.Email != "" {
		all["acme"] = given(object{"email": a.Email, "directory": a.Directory, "ca": a.CA})
	}
	return all
}
