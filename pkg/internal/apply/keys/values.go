package keys

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// Values has the JSON of each key that differs from its default. It holds secrets.
type Values map[string]json.RawMessage

// Format keeps the secrets out of logs.
func (v Values) Format(state fmt.State, _ rune) {
	_, _ = fmt.Fprint(state, slices.Sorted(maps.Keys(v)))
}

// Digest stands for a value. That of a key which has its default is empty.
type Digest string

// DigestOf is stored, and so never changes.
func DigestOf(value json.RawMessage) Digest {
	if value == nil {
		return ""
	}
	return Digest(fmt.Sprintf("%.12x", sha256.Sum256(value)))
}

// Digests has one for each key of some Values.
type Digests map[string]Digest

// Digests stands for the values.
func (v Values) Digests() Digests {
	digests := Digests{}
	for name, value := range v {
		digests[name] = DigestOf(value)
	}
	return digests
}

// Differing names the keys in which two sets differ, in the order of All.
func Differing(a, b Digests) (names []string) {
	for _, key := range All {
		if a[key.Name] != b[key.Name] {
			names = append(names, key.Name)
		}
	}
	return names
}

// With returns a copy that has some keys as other values have them.
func (v Values) With(other Values, names []string) Values {
	joined := Values{}
	maps.Copy(joined, v)
	for _, name := range names {
		if joined[name] = other[name]; other[name] == nil {
			delete(joined, name)
		}
	}
	return joined
}

// Of returns what a seed says.
func Of(s *seed.Seed) (Values, error) {
	values := Values{}
	for _, key := range All {
		value, err := key.encode(s)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", key.Name, err)
		}
		if !bytes.Equal(value, key.Default()) {
			values[key.Name] = value
		}
	}
	return values, nil
}

// Default is the key's value where a seed lacks it.
func (k Key) Default() json.RawMessage {
	value, _ := k.encode(&seed.Seed{Config: config.Defaults()}) // No default fails.
	return value
}

func (k Key) encode(s *seed.Seed) (json.RawMessage, error) {
	value, err := k.get(s)
	if err != nil {
		return nil, err
	}
	return json.Marshal(value)
}

// Seed returns a card's seed with these values. What is not among All stays as the card has it, and the card may be empty.
func (v Values) Seed(card *seed.Seed) (*seed.Seed, error) {
	s, c := *card, card.Config
	s.Config, s.Host, s.SSHAuthorizedKeys = config.Defaults(), hostconf.Settings{}, nil
	s.Config.Cluster, s.Config.Token, s.Config.InitialNodes, s.Config.PodCIDR, s.Config.ServiceCIDR = c.Cluster, c.Token, c.InitialNodes, c.PodCIDR, c.ServiceCIDR
	for _, key := range All {
		if v[key.Name] == nil {
			continue
		}
		var plain any
		err := json.Unmarshal(v[key.Name], &plain)
		if err == nil {
			err = key.set(&s, yamlnode.Value{File: "the cluster's configuration", Name: key.Name, Node: nodeOf(plain)})
		}
		if err != nil {
			return nil, err
		}
	}
	return &s, nil
}

// nodeOf goes by no text, in which YAML would refuse or repair some characters that JSON takes.
func nodeOf(plain any) *yaml.Node {
	switch plain := plain.(type) {
	case nil:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}
	case map[string]any:
		mapping := &yaml.Node{Kind: yaml.MappingNode}
		for _, name := range slices.Sorted(maps.Keys(plain)) {
			mapping.Content = append(mapping.Content, yamlnode.TextNode(name), nodeOf(plain[name]))
		}
		return mapping
	case []any:
		sequence := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range plain {
			sequence.Content = append(sequence.Content, nodeOf(item))
		}
		return sequence
	}
	return yamlnode.TextNode(fmt.Sprint(plain)) // The readers take numbers and switches as text.
}
