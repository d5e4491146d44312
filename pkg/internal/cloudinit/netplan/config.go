// Package netplan reads cloud-init's network-config, version 1 or 2, and gives it as netplan's version 2.
package netplan

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

// Config is a checked configuration, from `version` down. It may hold Wi-Fi passwords.
type Config struct {
	tree *yaml.Node
	// devices is what this package needs to know of the tree, by section and name.
	devices map[string]map[string]device
}

type device struct {
	Match struct {
		Name   string    `yaml:"name"`
		MAC    string    `yaml:"macaddress"`
		Driver yaml.Node `yaml:"driver"`
	} `yaml:"match"`
	MAC          string           `yaml:"macaddress"`
	SetName      string           `yaml:"set-name"`
	Optional     bool             `yaml:"optional"`
	Addresses    []yaml.Node      `yaml:"addresses"`
	AccessPoints map[string]login `yaml:"access-points"`
	Auth         login            `yaml:"auth"`
}

type login struct {
	Password    string `yaml:"password"`
	KeyPassword string `yaml:"client-key-password"`
	Auth        *login `yaml:"auth"`
}

// Read returns nil for a document that configures no interface.
func Read(document yamlnode.Value) (*Config, error) {
	keys, err := document.Keys()
	if inner, wrapped := keys["network"]; err == nil && wrapped {
		document = inner
		keys, err = inner.Keys()
	}
	if disabled, _ := keys["config"].Text(); err != nil || len(keys) == 0 || disabled == "disabled" {
		return nil, err
	}
	if weight(document.Node) > maxWeight {
		return nil, document.Errorf("more than %d values: configure only the interfaces that the node needs", maxWeight)
	}
	switch version, err := keys["version"].Text(); {
	case err != nil:
		return nil, err
	case version == "1" || version == "" && !keys["config"].IsEmpty():
		if document, err = fromVersion1(keys["config"]); err != nil {
			return nil, err
		}
	case version != "2" && version != "":
		return nil, keys["version"].Errorf("%q is not known: use 1 or 2", version)
	}
	return readVersion2(document)
}

// maxWeight leaves room for some hundred VLANs, and bounds the work of comparing each device with each other.
const maxWeight = 10_000

// weight counts values, and the words within them.
func weight(node *yaml.Node) int {
	if node.Alias != nil {
		return weight(node.Alias)
	}
	total := 1 + len(strings.Fields(node.Value))/2
	for _, child := range node.Content {
		total += weight(child)
	}
	return total
}

func readVersion2(document yamlnode.Value) (*Config, error) {
	sections, err := version2(document)
	if err != nil {
		return nil, err
	}
	if err := checkRelations(document); err != nil || len(sections.Content) == 0 {
		return nil, err
	}
	c := &Config{tree: &yaml.Node{Kind: yaml.MappingNode, Content: slices.Concat([]*yaml.Node{yamlnode.TextNode("version"), numberNode(2)}, sections.Content)}}
	if sections.Decode(&c.devices) != nil {
		// The library's error would quote the value, which may be a password.
		return nil, document.Errorf("a list or keys stand where netplan takes one value: check the indentation")
	}
	return c, nil
}

// MarshalYAML gives the configuration without the `network:` key.
func (c *Config) MarshalYAML() (any, error) { return c.tree, nil }

// MarshalJSON gives what MarshalYAML does.
func (c *Config) MarshalJSON() ([]byte, error) {
	var plain any
	if err := c.tree.Decode(&plain); err != nil {
		return nil, err
	}
	return json.Marshal(plain)
}

// String names the interfaces, and keeps passwords out of fmt's output.
func (c *Config) String() string {
	var text bytes.Buffer
	for _, section := range slices.Sorted(maps.Keys(c.devices)) {
		for _, name := range slices.Sorted(maps.Keys(c.devices[section])) {
			if text.Len() > 0 {
				text.WriteString(", ")
			}
			text.WriteString(name)
		}
	}
	return text.String()
}

// ForOneMachine reports whether the configuration holds a static address or a MAC.
func (c *Config) ForOneMachine() bool {
	for _, section := range c.devices {
		for _, d := range section {
			if len(d.Addresses) > 0 || d.Match.MAC != "" || macPattern.MatchString(d.MAC) {
				return true
			}
		}
	}
	return false
}

// Passwords returns the secrets of Wi-Fi, 802.1X and tunnels. A nil Config has none.
func (c *Config) Passwords() (all []string) {
	if c == nil {
		return nil
	}
	for _, section := range c.devices {
		for _, d := range section {
			for _, l := range append(slices.Collect(maps.Values(d.AccessPoints)), d.Auth) {
				for at := &l; at != nil; at = at.Auth {
					all = append(all, at.Password, at.KeyPassword)
				}
			}
		}
	}
	return slices.DeleteFunc(append(all, tunnelKeys(c.tree)...), func(password string) bool { return password == "" })
}

// tunnelKeys finds WireGuard's, in a section that is passed on unread.
func tunnelKeys(node *yaml.Node) (all []string) {
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 1 && slices.Contains([]string{"key", "private", "shared"}, node.Content[i-1].Value) {
			all = append(all, child.Value)
		}
		all = append(all, tunnelKeys(child)...)
	}
	return all
}

// File returns the configuration as a network-config file.
func (c *Config) File() ([]byte, error) { return encode(c.tree) }

func encode(tree *yaml.Node) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	err := errors.Join(encoder.Encode(mappingOf("network", tree)), encoder.Close())
	return text.Bytes(), err
}

func mappingOf(key string, value *yaml.Node) *yaml.Node {
	return &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{yamlnode.TextNode(key), value}}
}
