package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// Removal is what a machine remembers once the leader has told it that it is out. The zero Removal is none.
type Removal struct {
	Cluster string `json:"cluster"`
	Name    string `json:"name"`
	// Fingerprint recognises the cluster's token, and does not give it away.
	Fingerprint string `json:"fingerprint"`
	// Refused is why the machine did not follow a reset. It then keeps its token, to hear a forced one.
	Refused string `json:"refused,omitempty"`
	Erased  bool   `json:"erased,omitempty"`
}

// These end the daemon, so that no part is left that could write a secret again, or that takes the node for removed.
var (
	ErrLeaving    = errors.New("this node was removed from the cluster")
	ErrReadmitted = errors.New("the cluster no longer knows of this node's removal")
)

// RemovalFile is there on a node that was removed.
func (h Home) RemovalFile() state.File[Removal] {
	return state.File[Removal]{Path: filepath.Join(string(h), "removal.json"), Format: 1}
}

// Removal returns the zero Removal for a machine that was not removed.
func (h Home) Removal() (Removal, error) {
	removal, _, err := h.RemovalFile().Load()
	return removal, err
}

// RefuseWipe says why a node must not follow a reset. The leader has checked too, but could not see this disk.
func RefuseWipe(order error) string {
	volumes, err := volumesIn(cluster.VolumesDir)
	return refuseWipe(order, volumes, err)
}

func refuseWipe(order error, volumes []string, unreadable error) string {
	switch {
	case errors.Is(order, rpc.ErrForcedReset):
		return ""
	case unreadable != nil:
		return "its volumes cannot be listed: " + unreadable.Error()
	case len(volumes) > 0:
		return fmt.Sprintf("it holds the volumes %.300s", strings.Join(volumes, ", "))
	}
	return ""
}

// Condition words the removal. mayAsk is true while the machine has a token with which to hear of a reset.
func (r Removal) Condition(mayAsk bool) health.Condition {
	condition := health.Condition{Code: health.Removed, Cause: fmt.Sprintf("this node was removed from %q", r.Cluster)}
	switch {
	case r.Refused != "" && mayAsk:
		condition.Cause += ", and has not wiped itself, because " + r.Refused
		condition.Remedy = "Copy off what you need, and run `nodeinit node reset " + r.Name + " --force`."
	case mayAsk:
		condition.Remedy = "Switch it off, and detach any volume that holds its seed. To have it join again as a new node, run `nodeinit node reset " + r.Name + "` first."
	default:
		condition.Cause += ", and has erased its token"
		condition.Remedy = "To use it again, re-flash it; or put its seed back, reboot it and run `nodeinit node reset " + r.Name + "`."
	}
	return condition
}

// SeedAfterRemoval stores nothing. It prefers a seed that still has the cluster's token.
func (h Home) SeedAfterRemoval(removal Removal, find func(seed.Kept) (seed.Found, error)) (_ *seed.Seed, mayAsk bool, _ error) {
	stored, _, err := h.SeedFile().Load()
	if found, err := find(stored); err == nil && h.SameCluster(removal.Fingerprint, found.Seed.Config) {
		return found.Seed, true, nil
	}
	if err != nil {
		return nil, false, err
	}
	kept, err := seed.Parse(stored.Files)
	return kept, err == nil && h.SameCluster(removal.Fingerprint, kept.Config), err
}

// Erase deletes the token and all that it opens, once. The volumes stay, and so does SSH to fetch them with.
func (h Home) Erase(removal Removal, running *seed.Seed, eraseCard func() error) (Removal, error) {
	if removal.Erased || removal.Refused != "" {
		return removal, nil
	}
	doomed := slices.DeleteFunc(h.nodeFiles(), func(path string) bool { return path == h.IdentityFile().Path || path == h.MembershipFile().Path })
	if err := errors.Join(removeAll(slices.Concat(doomed, h.inMountedFolders(), []string{h.BackupDir()})...), h.dropToken(running), h.eraseTokens(), eraseCard()); err != nil {
		return removal, fmt.Errorf("erase the cluster's secrets: %w", err)
	}
	removal.Erased = true
	return removal, h.RemovalFile().Save(removal)
}

func (h Home) dropToken(running *seed.Seed) error {
	harmless, err := running.WithoutCluster()
	if err != nil {
		return err
	}
	kept, _, err := h.SeedFile().Load()
	if err != nil {
		return err
	}
	return h.SeedFile().Overwrite(kept.With(harmless))
}

// Readmit undoes a removal that nothing remembered when the cluster was restored.
func (h Home) Readmit(running *seed.Seed) error {
	if err := h.keepFiles(running.Files); err != nil {
		return err
	}
	return os.Remove(h.RemovalFile().Path)
}

// Fingerprint recognises a cluster's name and token. It is for configurations that were parsed, whose token is therefore sound.
func Fingerprint(c config.Config) string {
	keys, err := pki.NewKeyring(c.Cluster, string(c.Token))
	if err != nil {
		panic(err)
	}
	return keys.Fingerprint()
}
