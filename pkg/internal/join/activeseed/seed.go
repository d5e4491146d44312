// Package activeseed chooses the seed that a node runs on, and says what in it has no effect.
package activeseed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	seedRetry = 3 * time.Second
	// seedReadMark is there once a seed has been acted on in this boot.
	seedReadMark = units.RunDir + "/seed-read"
)

// Await returns the seed to run with. It waits for as long as there is
// none, and until then writes nothing.
// vet adds the mistakes that only this machine can find.
func Await(ctx context.Context, h datadir.Home, find func(seed.Kept) (seed.Found, error), vet func(*seed.Seed), board *health.Board) (*seed.Seed, error) {
	var reporters [len(seedConditions{})]*health.Reporter
	for i := range reporters {
		reporters[i] = board.Reporter()
	}
	_, err := os.Stat(seedReadMark)
	for sameBoot := err == nil; ; {
		accepted, conditions, err := acceptSeed(h, find, vet, sameBoot)
		if err != nil {
			conditions = seedConditions{datadir.Unreadable(err)}
		}
		for i, condition := range conditions {
			reporters[i].Set(condition)
		}
		if err == nil && accepted != nil {
			_ = state.WriteFile(seedReadMark, nil, 0o600) // Without it, only a reminder to reboot is lost.
			return accepted, nil
		}
		if !watch.Wait(ctx, seedRetry) {
			return nil, ctx.Err()
		}
	}
}

// seedConditions are about the chosen seed, other seeds, and an edit. None may hide another, since an edit is noticed only once.
type seedConditions [3]health.Condition

func acceptSeed(h datadir.Home, find func(seed.Kept) (seed.Found, error), vet func(*seed.Seed), sameBoot bool) (*seed.Seed, seedConditions, error) {
	memory, err := h.Recall()
	if err != nil {
		return nil, seedConditions{}, err
	}
	var kept *seed.Seed
	stored, exists, err := h.SeedFile().Load()
	if err != nil {
		return nil, seedConditions{}, err
	}
	search, findErr := find(stored)
	found := search.Seed
	if exists {
		// Another release may be stricter, and then a corrected seed must get through.
		if kept, err = seed.Parse(stored.Files); err != nil && findErr != nil {
			return nil, seedConditions{}, err
		}
	}
	for _, s := range []*seed.Seed{kept, found} {
		if s != nil {
			vet(s)
		}
	}
	_, votes := memory.Membership.Assignment.MemberOn(idOrNone(memory.Identity))
	same := kept != nil && found != nil && h.SameCluster(datadir.Fingerprint(kept.Config), found.Config)
	chosen, condition := chooseSeed(seedChoice{kept, found, findErr, memory.InCluster(), votes, same})
	conditions := seedConditions{condition, checkPassedOver(search)}
	if chosen == nil || chosen == kept {
		return chosen, conditions, nil
	}
	if kept != nil && !same {
		// The node is blank, and its pledges were to machines of the other cluster.
		if err := h.StartOver(); err != nil {
			return nil, conditions, err
		}
	} else if kept != nil {
		conditions[2] = cmp.Or(checkIdleEdits(kept, chosen, memory.InCluster()), checkRestart(kept, chosen, sameBoot))
	}
	return chosen, conditions, h.SeedFile().Save(stored.After(search))
}

func idOrNone(identity datadir.Identity) cluster.NodeID {
	if identity.Key == nil {
		return ""
	}
	return identity.ID()
}

type seedChoice struct {
	// kept is the seed accepted earlier, and found the one on the machine now. Either may be nil.
	kept, found *seed.Seed
	findErr     error
	inCluster   bool
	votes       bool
	// sameCluster is true if both have one name, and tokens that one cluster has had.
	sameCluster bool
}

// chooseSeed prefers the seed that is on the machine now, unless that would cost the node its cluster.
func chooseSeed(c seedChoice) (*seed.Seed, health.Condition) {
	rejected := func(why, remedy string) (*seed.Seed, health.Condition) {
		return c.kept, health.Condition{Code: health.SeedRejected, Cause: "running on the last good seed, because " + why, Remedy: remedy}
	}
	missing := errors.Is(c.findErr, seed.ErrNotFound)
	switch {
	case missing && c.kept != nil:
		return c.kept, checkMistakes(c.kept) // Some tools attach the seed for the first boot only.
	case missing:
		return nil, health.Condition{
			Code:   health.SeedMissing,
			Cause:  c.findErr.Error(),
			Remedy: "Put the user-data from `nodeinit init` on the disk's NODEINIT partition, or attach it as a cidata volume.",
		}
	case c.findErr != nil && c.kept != nil:
		return rejected("the new one is broken: "+c.findErr.Error(), correctAndReboot)
	case c.findErr != nil:
		return nil, health.Condition{
			Code:   health.SeedInvalid,
			Cause:  "the seed is broken: " + c.findErr.Error(),
			Remedy: "Correct it; `nodeinit seed check` reads it as this machine does.",
		}
	case c.kept != nil && c.inCluster && !c.sameCluster:
		return rejected(fmt.Sprintf("the new one has another cluster name or token than %q, to which this node belongs", c.kept.Config.Cluster),
			"Put the old seed back, or re-flash the machine to move it to the other cluster.")
	case c.kept != nil && c.votes && !c.found.Config.Token.IsFull():
		return rejected("the new one has a worker token and this node is a member of etcd",
			"Put the old seed back, or re-flash the machine to make it a worker.")
	}
	for _, mistake := range c.found.Mistakes {
		if c.kept != nil && !slices.ContainsFunc(c.kept.Mistakes, func(old seed.Mistake) bool { return old.Key == mistake.Key }) {
			return rejected("the new one is broken: "+mistake.Message, correctAndReboot)
		}
	}
	return c.found, checkMistakes(c.found)
}

const correctAndReboot = "Correct it, check it with `nodeinit seed check`, and reboot."

func checkMistakes(s *seed.Seed) health.Condition {
	if len(s.Mistakes) == 0 {
		return health.Condition{}
	}
	first := s.Mistakes[0]
	return health.Condition{Code: health.SeedMistake, Cause: fmt.Sprintf("the seed has a mistake in %s, and the node goes on without that part: %s", first.Key, first.Message), Remedy: correctAndReboot}
}

// FirstSettings returns the settings of a cluster founded with this seed on a machine with these networks.
func FirstSettings(seed config.Config, networks []netip.Prefix) cluster.Settings {
	return keys.SettingsOf(seed).WithDefaultRanges(networks).Trusting(seed.TrustedNetworks)
}
