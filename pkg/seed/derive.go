package seed

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/yamlnode"
)

// Purpose says what the machines of a derived seed may do.
type Purpose int

// The purposes, from the most power to the least.
const (
	// ForSame keeps the whole block, so a founding seed stays one.
	ForSame Purpose = iota
	// ForJoining never founds a cluster.
	ForJoining
	// ForWorkers only joins workers, and holds no secret of the control plane.
	ForWorkers
)

var droppedKeys = map[Purpose][]string{
	ForJoining: {"initialNodes"},
	ForWorkers: {"initialNodes", "backup"},
}

// Derive makes a seed for more machines, as plain user-data and meta-data with
// the block and the SSH keys of s. It also names what it left out, but for comments.
func (s *Seed) Derive(purpose Purpose) (derived *Seed, leftOut []string, err error) {
	all, err := combine(s.Files)
	if err != nil {
		return nil, nil, err
	}
	fields, err := config.Fields(all.blocks()...)
	if err != nil {
		return nil, nil, err
	}
	want := s.Config
	if purpose != ForSame {
		want.InitialNodes = 0
	}
	if purpose == ForWorkers {
		keyring, err := pki.NewKeyring(want.Cluster, string(want.Token))
		if err != nil {
			return nil, nil, err
		}
		want.Token, want.Role, want.Backup = config.Token(keyring.WorkerToken()), config.RoleWorker, config.DefaultBackup()
	}

	block := &yaml.Node{Kind: yaml.MappingNode}
	for _, field := range fields {
		switch {
		case field.IsEmpty(), field.Name == "role" && purpose == ForWorkers:
		case slices.Contains(droppedKeys[purpose], field.Name):
			leftOut = append(leftOut, field.Name)
		case field.Name == "token":
			block.Content = append(block.Content, textNode("token"), textNode(string(want.Token)))
			if purpose == ForWorkers {
				block.Content = append(block.Content, textNode("role"), textNode(string(want.Role)))
			}
		default:
			value, err := plainCopy(field.Value)
			if err != nil {
				return nil, nil, err
			}
			block.Content = append(block.Content, textNode(field.Name), value)
		}
	}
	if s.Hostname != "" {
		leftOut = append(leftOut, "hostname")
	}
	leftOut = withoutRepeats(append(leftOut, s.Ignored...))

	files, err := render(want.Cluster, want.Token, block, s.SSHAuthorizedKeys)
	if err != nil {
		return nil, nil, err
	}
	if purpose == ForWorkers {
		if err := secretsOf(s.Config, all.blocks()).checkAbsent(block, s.SSHAuthorizedKeys, files); err != nil {
			return nil, nil, err
		}
	}
	if derived, err = Parse(files); err != nil {
		return nil, nil, fmt.Errorf("the new seed does not read back: %w", err)
	}
	if !reflect.DeepEqual(derived.Config, want) || !slices.Equal(derived.SSHAuthorizedKeys, s.SSHAuthorizedKeys) {
		return nil, nil, errors.New("the new seed does not read back as the old one: write the old one's values as plain YAML")
	}
	return derived, leftOut, nil
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// plainCopy drops comments, which may hold anything, and spells out aliases
// and merges, whose anchors may be in what is left out.
func plainCopy(v yamlnode.Value) (*yaml.Node, error) {
	node := &yaml.Node{Kind: v.Node.Kind}
	switch node.Kind {
	case yaml.MappingNode:
		fields, err := v.Fields()
		if err != nil {
			return nil, err
		}
		for _, field := range fields {
			value, err := plainCopy(field.Value)
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, textNode(field.Name), value)
		}
	case yaml.SequenceNode:
		for _, item := range v.Node.Content {
			value, err := plainCopy(yamlnode.Wrap(v.File, item))
			if err != nil {
				return nil, err
			}
			node.Content = append(node.Content, value)
		}
	default:
		node.Tag, node.Value, node.Style = v.Node.Tag, v.Node.Value, v.Node.Style&^yaml.FoldedStyle
		if strings.TrimLeft(node.Value, " \t\n") != node.Value {
			// The library gets the indentation of such a block of text wrong.
			node.Style = yaml.DoubleQuotedStyle
		}
	}
	return node, nil
}
