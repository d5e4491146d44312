package seed

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/seedfs"
)

const (
	fullHeader = `#cloud-config
# The token makes its holder the cluster's administrator: keep this file private.
`
	workerHeader = `#cloud-config
# The token lets its holder join machines to the cluster as workers: keep this file private.
`
)

// render names no host, so that every machine can have the same files.
func render(cluster string, token config.Token, block *yaml.Node, sshKeys []string) (Files, error) {
	document := struct {
		Block *yaml.Node `yaml:"nodeinit"`
		Keys  []string   `yaml:"ssh_authorized_keys,omitempty"`
	}{block, sshKeys}

	text := bytes.NewBufferString(workerHeader)
	if token.IsFull() {
		text = bytes.NewBufferString(fullHeader)
	}
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return nil, err
	}
	return Files{userData: text.Bytes(), metaData: fmt.Appendf(nil, "instance-id: nodeinit-%s\n", cluster)}, nil
}

// WriteISO writes the files of one source to an empty file, as a volume labelled cidata.
func (f Files) WriteISO(out *os.File) error { return seedfs.WriteISO(out, noCloudLabel, f) }

// Verify checks that a node would read exactly these files at path.
func (f Files) Verify(path string) error {
	found, err := Read(path)
	if err != nil {
		return fmt.Errorf("the new seed does not read back: %w", err)
	}
	if !maps.EqualFunc(found.Files, f, bytes.Equal) {
		return fmt.Errorf("%s reads back as %v, which is not just what was written: choose a new place", path, found.Files)
	}
	return nil
}
