// Package seed finds and reads cloud-init NoCloud seeds.
package seed

import (
	"errors"

	"github.com/nodeinit/nodeinit/pkg/config"
)

// ErrNotFound means that there is no seed at all, as opposed to a broken one.
var ErrNotFound = errors.New("no seed found")

// Files holds the raw files of one seed by name, such as "user-data". It
// survives a round trip through JSON, and holds the token: store it privately.
type Files map[string][]byte

// Seed is what a node takes from its files.
type Seed struct {
	Config config.Config
	// Hostname is a valid lower-case node name, or empty.
	Hostname string
	// SSHAuthorizedKeys holds every key, from the top level, user and users.
	SSHAuthorizedKeys []string
	// Ignored lists the top-level cloud-init keys not acted on, and network-config if present.
	Ignored []string
	// Source says where the files came from. Parse leaves it empty.
	Source string
	// Files gives this seed again when passed to Parse.
	Files Files
}

var errUnfinished = errors.New("the seed reader is not written yet")

// Parse decodes the files of one seed.
func Parse(Files) (*Seed, error) { return nil, errUnfinished }

// Read reads the seed in a file, a folder, a disk image or a block device.
func Read(string) (*Seed, error) { return nil, errUnfinished }

// Find reads the seed of the node that it runs on.
func Find() (*Seed, error) { return nil, errUnfinished }
