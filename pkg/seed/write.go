package seed

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"

	"go.yaml.in/yaml/v3"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/seedfs"
)

const (
	fullHeader = `#cloud-config
# The token makes its holder the cluster's administrator: keep this file private.
`
	workerHeader = `#cloud-config
# The token lets its holder join machines to the cluster as workers: keep this file private.
`
)

func render(cluster string, token config.Token, block *yaml.Node, hostname string, host hostconf.Settings) (Files, error) {
	type ntp struct {
		Servers []string `yaml:"servers,omitempty"`
	}
	document := struct {
		Block    *yaml.Node      `yaml:"nodeinit"`
		Hostname string          `yaml:"hostname,omitempty"`
		FQDN     string          `yaml:"fqdn,omitempty"`
		Keys     []string        `yaml:"ssh_authorized_keys,omitempty"`
		Users    []hostconf.User `yaml:"users,omitempty"`
		Timezone string          `yaml:"timezone,omitempty"`
		NTP      ntp             `yaml:"ntp,omitempty"`
		Trust    hostconf.Trust  `yaml:"ca_certs,omitempty"`
		Files    []hostconf.File `yaml:"write_files,omitempty"`
	}{block, hostname, host.FQDN, host.RootKeys, host.Users, host.Timezone, ntp{host.NTP}, host.Trust, host.Files}

	text := bytes.NewBufferString(workerHeader)
	if token.IsFull() {
		text = bytes.NewBufferString(fullHeader)
	}
	encoder := yaml.NewEncoder(text)
	encoder.SetIndent(2)
	if err := errors.Join(encoder.Encode(document), encoder.Close()); err != nil {
		return nil, err
	}
	files := Files{userData: text.Bytes(), metaData: fmt.Appendf(nil, "instance-id: nodeinit-%s\n", cluster)}
	var err error
	if host.Network != nil {
		files[networkConfig], err = host.Network.File()
	}
	return files, err
}

// WriteToImage adds the files of one source to the first FAT partition of a raw disk image,
// or of a file that holds the start of one. It refuses a partition that has a seed's files already.
func (f Files) WriteToImage(image *os.File) error {
	present, err := readPath(image.Name())
	switch {
	case err != nil:
		return err
	case len(present.files) > 0:
		return errors.New("the image is not blank: it has a seed, so it may be the copy of a node's disk")
	}
	// An empty file says nothing, and go-diskfs would give it a cluster, which fsck takes for damage.
	f = maps.Clone(f)
	maps.DeleteFunc(f, func(_ string, data []byte) bool { return len(data) == 0 })
	if err := seedfs.AddToFAT(image, f); err != nil {
		return err
	}
	return f.Verify(image.Name())
}

// MarkInstaller has such an image install itself on another disk, instead of running as a node. Its boot loader looks for this file.
func MarkInstaller(image *os.File) error {
	return seedfs.AddToFAT(image, map[string][]byte{"installer.txt": []byte("A machine that boots from this stick installs nodeinit on its own disk.\r\n")})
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
