package netplan

import (
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/charmap"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

const (
	ethernets = "ethernets"
	wifis     = "wifis"
	bonds     = "bonds"
	bridges   = "bridges"
	vlans     = "vlans"
	maxVLAN   = 4094
)

// The keys are those of netplan 1.1.
var (
	route = fields{"to": destination, "via": spelt(address), "on-link": boolean}.
		with(number, "metric", "mtu", "table").
		with(unchecked, "from", "type", "scope", "congestion-window", "advertised-receive-window", "advertised-mss")

	everyDevice = fields{
		"addresses":   list(ownAddress),
		"nameservers": mapping(fields{"addresses": list(spelt(address)), "search": list(spelt(domain))}),
		"routes":      list(mapping(route)),
		"macaddress":  newMAC,
	}.
		with(spelt(address), "gateway4", "gateway6").
		with(number, "mtu", "ipv6-mtu").
		with(boolean, "accept-ra", "critical", "dhcp4", "dhcp6", "hairpin", "ignore-carrier", "ipv6-privacy", "neigh-suppress", "optional", "port-mac-learning").
		with(unchecked, "activation-mode", "dhcp-identifier", "dhcp4-overrides", "dhcp6-overrides", "ipv6-address-generation",
			"ipv6-address-token", "link-local", "optional-addresses", "ra-overrides", "routing-policy").
		// The image has systemd-networkd alone.
		with(dropped, "renderer", "networkmanager")

	physical = everyDevice.
			with(mapping(fields{"name": text, "macaddress": spelt(mac), "driver": unchecked}), "match").
			with(spelt(linkName), "set-name").
			with(mapping(authentication), "auth").
			with(boolean, "wakeonlan", "emit-lldp", "receive-checksum-offload", "transmit-checksum-offload", "tcp-segmentation-offload",
			"tcp6-segmentation-offload", "generic-segmentation-offload", "generic-receive-offload", "large-receive-offload")

	authentication = fields{}.with(text, "key-management", "method", "identity", "anonymous-identity", "password",
		"ca-certificate", "client-certificate", "client-key", "client-key-password", "phase2-auth")

	accessPoint = fields{"password": passphrase, "auth": mapping(authentication), "hidden": boolean, "channel": number, "bssid": spelt(mac), "networkmanager": dropped}.
			with(text, "mode", "band")

	wifi = physical.
		with(accessPoints, "access-points").
		with(country, "regulatory-domain").
		with(unchecked, "wakeonwlan")

	group = everyDevice.with(list(spelt(deviceName)), "interfaces").with(unchecked, "parameters")

	version2 = mapping(fields{
		"version":  dropped,
		"renderer": dropped,
		ethernets: section(mapping(physical.with(unchecked,
			"link", "virtual-function-count", "embedded-switch-mode", "delay-virtual-functions-rebind", "infiniband-mode"))),
		wifis:   section(mapping(wifi)),
		bonds:   section(mapping(group)),
		bridges: section(mapping(group)),
		vlans:   section(mapping(everyDevice.with(number, "id").with(spelt(deviceName), "link"))),
	}.with(section(unchecked), "tunnels", "vrfs", "dummy-devices", "virtual-ethernets"))
)

// section reads the devices of one kind.
func section(kind shape) shape {
	devices := entries(func(field yamlnode.Field) (*yaml.Node, error) {
		if field.Name == "renderer" {
			return nil, nil
		}
		if _, err := deviceName(field.Key()); err != nil {
			return nil, err
		}
		if _, err := field.Fields(); err != nil || field.IsEmpty() {
			return &yaml.Node{Kind: yaml.MappingNode}, err
		}
		return kind(field.Value)
	})
	return func(v yamlnode.Value) (*yaml.Node, error) {
		node, err := devices(v)
		if err != nil || len(node.Content) == 0 {
			return nil, err
		}
		return node, nil
	}
}

func accessPoints(v yamlnode.Value) (*yaml.Node, error) {
	points, _ := v.Fields() // entries says what is wrong.
	for _, point := range points {
		if name := point.Key().Node; name.Style == yaml.DoubleQuotedStyle {
			name.Value = fromOctets(name.Value)
		}
	}
	return entries(func(f yamlnode.Field) (*yaml.Node, error) { return mapping(accessPoint)(f.Value) })(v)
}

// fromOctets undoes how Imager before 2.0.12 writes a network's name: each byte as \xHH, which YAML takes for a character.
func fromOctets(name string) string {
	if octets, err := charmap.ISO8859_1.NewEncoder().String(name); err == nil && utf8.ValidString(octets) {
		return octets
	}
	return name
}

func ownAddress(v yamlnode.Value) (*yaml.Node, error) {
	if v.IsMapping() {
		return unchecked(v) // It has a label or a lifetime.
	}
	return spelt(prefix)(v)
}

func destination(v yamlnode.Value) (*yaml.Node, error) {
	switch value, _ := v.Text(); {
	case value == "default":
		return yamlnode.TextNode(value), nil
	case strings.Contains(value, "/"):
		return spelt(prefix)(v)
	}
	return spelt(address)(v)
}

func newMAC(v yamlnode.Value) (*yaml.Node, error) {
	if value, _ := v.Text(); value == "permanent" || value == "random" {
		return yamlnode.TextNode(value), nil
	}
	return spelt(mac)(v)
}

var (
	countryCode = matching(`[A-Za-z]{2}|00`, "a country: write its two letters, such as NO")
	hexKey      = regexp.MustCompile(`^[0-9a-fA-F]{64}$`)
)

func country(v yamlnode.Value) (*yaml.Node, error) {
	code, err := countryCode(v)
	node := yamlnode.TextNode(strings.ToUpper(code))
	node.Style = yaml.DoubleQuotedStyle // Other readers take NO for false.
	return node, err
}

func passphrase(v yamlnode.Value) (*yaml.Node, error) {
	node, err := text(v)
	if err == nil && (len(node.Value) < 8 || len(node.Value) > 63) && !hexKey.MatchString(node.Value) {
		err = v.Errorf("a Wi-Fi password has 8 to 63 characters, or is a key of 64 hex digits")
	}
	return node, err
}

// checkRelations runs after version2 has accepted the shape of every value.
func checkRelations(document yamlnode.Value) error {
	type definition struct {
		section string
		yamlnode.Field
	}
	var all []definition
	defined := map[string]bool{}
	sections, _ := document.Fields()
	for _, section := range sections {
		devices, _ := section.Fields()
		for _, d := range slices.DeleteFunc(devices, func(d yamlnode.Field) bool { return d.Name == "renderer" }) {
			if defined[d.Name] {
				return d.KeyErrorf("two interfaces are named %s: rename one", d.Name)
			}
			defined[d.Name], all = true, append(all, definition{section.Name, d})
		}
	}
	for _, d := range all {
		keys, _ := d.Keys()
		if err := checkDevice(d.section, d.Field, keys); err != nil {
			return err
		}
		for _, other := range append(keys["interfaces"].List(), keys["link"].List()...) {
			if name, _ := other.Text(); !defined[name] || name == d.Name {
				return other.Errorf("%s is not another interface of this file: add it under ethernets", name)
			}
		}
	}
	return nil
}

func checkDevice(section string, d yamlnode.Field, keys map[string]yamlnode.Value) error {
	id, _ := keys["id"].Int()
	points, _ := keys["access-points"].Fields()
	switch {
	case section == vlans && (keys["id"].IsEmpty() || keys["link"].IsEmpty() || id > maxVLAN):
		return d.KeyErrorf("the VLAN %s needs a link, and an id up to %d", d.Name, maxVLAN)
	case section == wifis && len(points) == 0:
		return d.KeyErrorf("%s has no access-points: add the name of the Wi-Fi network there", d.Name)
	case section == wifis && !keys["match"].IsEmpty():
		return keys["match"].Errorf("Wi-Fi is configured by the interface's name alone: remove match, and name it wlan0")
	case !keys["set-name"].IsEmpty() && keys["match"].IsEmpty():
		return keys["set-name"].Errorf("this needs match, to say which interface is renamed")
	case keys["match"].IsEmpty():
		_, err := linkName(d.Key())
		return err
	}
	return nil
}
