package seed

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/yamlnode"
)

// Purpose says what the machines of a derived seed may do.
type Purpose int

// The purposes, from the most power to the least.
const (
	// ForSame keeps the whole block, so a founding seed stays one.
	ForSame Purpose = iota
	// ForJoining never founds a cluster.
	ForJoining
	// ForWorkers only joins workers, and holds only what a worker acts on.
	ForWorkers
)

// PurposeFor returns ForWorkers, whatever was asked, for a seed whose machines never vote.
func (s *Seed) PurposeFor(asked Purpose) Purpose {
	if !s.Config.Role.MayVote() || !s.Config.Token.IsFull() {
		return ForWorkers
	}
	return asked
}

func (p Purpose) keeps(key string) bool {
	if p == ForWorkers {
		known, _ := config.KeyNamed(key)
		return known.Workers
	}
	return p == ForSame || key != "initialNodes"
}

// Derive makes a seed for more machines, as plain files with all that a node acts on and that
// is not about one machine. It also names what it left out, but for comments.
func (s *Seed) Derive(purpose Purpose) (derived *Seed, leftOut []string, err error) {
	shared := *s
	shared.Hostname, shared.Host.FQDN = "", ""
	if s.Hostname != "" {
		leftOut = append(leftOut, "hostname")
	}
	if s.Host.Network != nil && s.Host.Network.ForOneMachine() {
		shared.Host.Network, leftOut = nil, append(leftOut, networkConfig)
	}
	return shared.derive(purpose, leftOut)
}

// ForMachine is Derive for one machine, so it keeps the network's configuration,
// and the hostname unless it is given another.
func (s *Seed) ForMachine(purpose Purpose, hostname string) (derived *Seed, leftOut []string, err error) {
	own := *s
	if hostname != "" {
		if nodeName(hostname) != hostname {
			return nil, nil, errors.New("the hostname is not a DNS label: use up to 63 lower-case letters, digits and inner hyphens")
		}
		own.Hostname = hostname
		if _, domain, found := strings.Cut(s.Host.FQDN, "."); found {
			own.Host.FQDN = hostname + "." + domain
		}
	}
	return own.derive(purpose, nil)
}

// derive changes its receiver, which is a copy.
func (s *Seed) derive(purpose Purpose, dropped []string) (derived *Seed, leftOut []string, err error) {
	if len(s.Mistakes) > 0 {
		return nil, nil, s.Mistakes[0]
	}
	all, err := combine(s.Files)
	if err != nil {
		return nil, nil, err
	}
	fields, err := config.Fields(all.blocks()...)
	if err != nil {
		return nil, nil, err
	}
	want := s.Config
	if purpose = s.PurposeFor(purpose); purpose != ForSame {
		want.InitialNodes = 0
	}
	if purpose == ForWorkers {
		if want, err = forWorker(s.Config); err != nil {
			return nil, nil, err
		}
		// Nothing says which files are the control plane's. Those of a worker seed were put there for workers.
		if s.Config.Token.IsFull() && len(s.Host.Files) > 0 {
			s.Host.Files, dropped = nil, append(dropped, "write_files")
		}
	}

	block := &yaml.Node{Kind: yaml.MappingNode}
	for _, field := range fields {
		switch {
		case field.IsEmpty(), field.Name == "role" && purpose == ForWorkers:
		case !purpose.keeps(field.Name):
			leftOut = append(leftOut, field.Name)
		case field.Name == "token":
			block.Content = append(block.Content, yamlnode.TextNode("token"), yamlnode.TextNode(string(want.Token)))
			if purpose == ForWorkers {
				block.Content = append(block.Content, yamlnode.TextNode("role"), yamlnode.TextNode(string(want.Role)))
			}
		default:
			value, err := field.PlainCopy()
			if err != nil {
				return nil, nil, err
			}
			if field.Name == "extraArgs" && purpose == ForWorkers {
				leftOut = append(leftOut, dropControlPlaneFlags(value)...)
			}
			block.Content = append(block.Content, yamlnode.TextNode(field.Name), value)
		}
	}
	leftOut = withoutRepeats(slices.Concat(leftOut, dropped, s.Ignored))

	files, err := render(want.Cluster, want.Token, block, s.Hostname, s.Host)
	if err != nil {
		return nil, nil, err
	}
	files.addCharts(want.Charts)
	if purpose == ForWorkers {
		if err := secretsOf(s.Config, all.blocks()).checkAbsent(block, s, files); err != nil {
			return nil, nil, err
		}
	}
	if derived, err = Parse(files); err != nil {
		return nil, nil, fmt.Errorf("the new seed does not read back: %w", err)
	}
	if !reflect.DeepEqual(derived.Config, want) || !reflect.DeepEqual(derived.Host, s.Host) || derived.Hostname != s.Hostname {
		return nil, nil, errors.New("the new seed does not read back as the old one: write the old one's values as plain YAML")
	}
	return derived, leftOut, nil
}
