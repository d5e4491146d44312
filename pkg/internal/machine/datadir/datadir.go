// Package datadir is the daemon's folder on the data partition: what a node remembers, and how it forgets.
package datadir

import (
	"cmp"
	"crypto/ed25519"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/join/founding"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Home is the daemon's folder on the data partition.
type Home string

// NodeDir holds all that makes this machine one particular node, so that a
// single rename makes it a blank one.
func (h Home) NodeDir() string { return filepath.Join(string(h), "node") }

// BackupDir holds a voter's scheduled backups. They outlast its membership.
func (h Home) BackupDir() string { return filepath.Join(string(h), "backups") }

// UploadDir holds the bundles that the operator gave this node.
func (h Home) UploadDir() string { return filepath.Join(string(h), "bundles") }

// ConfigPath is that of what the node runs with. Like the seed it outlasts a reset, since it may hold the only way onto the network.
func (h Home) ConfigPath() string { return filepath.Join(string(h), "config.json") }

// IdentityFile holds the node's key.
func (h Home) IdentityFile() state.File[Identity] {
	return state.File[Identity]{Path: filepath.Join(h.NodeDir(), "identity.json"), Format: 1}
}

// FoundingFile holds its pledge.
func (h Home) FoundingFile() state.File[founding.Record] {
	return state.File[founding.Record]{Path: filepath.Join(h.NodeDir(), "founding.json"), Format: 1}
}

// MembershipFile holds its last assignment.
func (h Home) MembershipFile() state.File[Membership] {
	return state.File[Membership]{Path: filepath.Join(h.NodeDir(), "membership.json"), Format: 1}
}

// knownMember names a member of the cluster that this machine has known, under whatever identity.
func (h Home) knownMember() state.File[string] {
	return state.File[string]{Path: filepath.Join(string(h), "known-member.json"), Format: 1}
}

// Identity is made at first boot.
type Identity struct {
	Key ed25519.PrivateKey `json:"key"`
	// Hardware is the board that the disk last ran in.
	Hardware cluster.Hardware `json:"hardware"`
}

// ID returns the node's ID.
func (i Identity) ID() cluster.NodeID { return cluster.IDOf(i.Key.Public().(ed25519.PublicKey)) }

// Membership is what a node remembers of its cluster, to find it again.
type Membership struct {
	Assignment wire.Assignment `json:"assignment"`
	// SeedSettings are what the node's card said at the last check-in. After a rollback,
	// the first release would take a card that differs from them for an edit to the cluster.
	SeedSettings cluster.Settings `json:"seedSettings"`
}

// Memory is all that a node knows when it wakes. It is zero on a blank disk.
type Memory struct {
	Identity   Identity
	Founding   founding.Record
	Membership Membership
	// Moved is true if the disk belongs to a cluster and last ran in another board.
	Moved bool
}

// InCluster reports whether the disk holds a part of a cluster.
func (m Memory) InCluster() bool {
	return m.Founding.Founded || m.Membership.Assignment.ClusterID != ""
}

// Recall reads the node's memory and changes nothing.
func (h Home) Recall() (Memory, error) {
	var m Memory
	var errs [4]error
	m.Identity, _, errs[0] = h.IdentityFile().Load()
	m.Founding, _, errs[1] = h.FoundingFile().Load()
	m.Membership, _, errs[2] = h.MembershipFile().Load()
	var known string
	known, _, errs[3] = h.knownMember().Load()
	m.Founding.KnownMember = cmp.Or(m.Founding.KnownMember, known)
	err := errors.Join(errs[:]...)
	if err == nil && len(m.Identity.Key) != ed25519.PrivateKeySize && (m.InCluster() || m.Identity.Key != nil) {
		err = fmt.Errorf("%s: the node's key is missing or damaged", h.IdentityFile().Path)
	}
	return m, err
}

// Wake returns the node's memory, with an identity made if there is none.
func (h Home) Wake(hardware cluster.Hardware) (Memory, error) {
	m, err := h.Recall()
	if err != nil {
		return m, err
	}
	if m.Identity.Hardware.Known() && hardware.Known() && !m.Identity.Hardware.Matches(hardware) {
		if m.InCluster() {
			m.Moved = true
			return m, nil
		}
		// A blank disk has nothing to keep, and its copies must not share a pledge.
		return m, cmp.Or(h.BecomeNewNode(), ErrCopied)
	}
	if m.Identity.Key == nil {
		if _, m.Identity.Key, err = ed25519.GenerateKey(nil); err != nil {
			return m, err
		}
	}
	if hardware.Known() {
		m.Identity.Hardware = hardware
	}
	return m, h.IdentityFile().Save(m.Identity)
}

// ErrCopied is for a disk that has become a new node's.
var ErrCopied = errors.New("this disk has run in another machine, so this one reboots with an identity of its own")

// BecomeNewNode has the machine join its cluster anew. What it was is set aside, not deleted.
// The next boot makes another machine ID and SSH host key, since the disk's original has these.
func (h Home) BecomeNewNode() error {
	if err := errors.Join(h.rememberCluster(), removeAll(filepath.Join(string(h), "machine-id")), removeAll(filepath.Join(string(h), "../ssh"))); err != nil {
		return err
	}
	return state.SetAside(h.NodeDir())
}

// StartOver makes the machine a blank one, for another cluster.
func (h Home) StartOver() error {
	if err := state.SetAside(h.NodeDir()); err != nil {
		return err
	}
	return removeAll(h.knownMember().Path)
}

// rememberCluster comes before the node forgets itself. Blank, and with the cluster
// out of reach for a moment, it would found a rival and take the VIP.
func (h Home) rememberCluster() error {
	m, _ := h.Recall() // What is unreadable names nobody.
	known := cmp.Or(m.Founding.KnownMember, m.Membership.Assignment.Name)
	for _, member := range m.Membership.Assignment.Members {
		if member.Name != m.Membership.Assignment.Name {
			known = member.Name
			break
		}
	}
	if known == "" {
		return nil
	}
	return h.knownMember().Save(known)
}

// Unreadable words a failure of the node's own storage.
func Unreadable(err error) health.Condition {
	return health.Condition{
		Code:   health.StateUnreadable,
		Cause:  "this node's stored state is unusable: " + err.Error(),
		Remedy: "Nothing was changed. If a newer release wrote it, boot that release; otherwise check the disk and re-flash it.",
	}
}
