package seed

import (
	"bytes"
	"errors"
	"fmt"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/yamlnode"
)

// Options describes the seed of a new cluster.
type Options struct {
	Cluster      string
	InitialNodes int
	// VIP and SSHAuthorizedKeys may be empty.
	VIP               string
	SSHAuthorizedKeys []string
}

const newSeedHeader = `#cloud-config
# The token makes its holder the cluster's administrator: keep this file private.
`

// New makes a seed with a new token, and checks it as a node would. It names
// no host, so that every machine can have the same files.
func New(options Options) (*Seed, error) {
	type block struct {
		Cluster      string `yaml:"cluster"`
		Token        string `yaml:"token"`
		InitialNodes int    `yaml:"initialNodes,omitempty"`
		VIP          string `yaml:"vip,omitempty"`
	}
	document := struct {
		Block block    `yaml:"nodeinit"`
		Keys  []string `yaml:"ssh_authorized_keys,omitempty"`
	}{block{options.Cluster, pki.NewToken(), options.InitialNodes, options.VIP}, options.SSHAuthorizedKeys}

	text := bytes.NewBufferString(newSeedHeader)
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return nil, err
	}
	seed, err := Parse(Files{userData: text.Bytes()})
	if mistake, ok := errors.AsType[*yamlnode.Error](err); ok {
		// There is no file yet for a line number to point into.
		return nil, errors.New(mistake.Message)
	} else if err != nil {
		return nil, err
	}
	seed.Files[metaData] = fmt.Appendf(nil, "instance-id: nodeinit-%s\n", seed.Config.Cluster)
	return seed, nil
}
