// Package audit finds damage that leaves a voter's database readable, by comparing hashes of all keys.
// etcd's own check would stop the whole cluster on an alarm, until somebody disarmed it.
package audit

import (
	"context"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	auditPeriod = time.Hour
	// auditDelay lets a member that has just come up catch up first.
	auditDelay   = 5 * time.Second
	auditRetry   = time.Minute
	auditRepeats = 3
)

// Store is etcd, as the leader reaches it.
type Store interface {
	Usage(ctx context.Context) (datastore.Usage, error)
	DigestAt(ctx context.Context, address netip.Addr, revision int64) (member uint64, _ datastore.Digest, _ error)
}

// Auditor runs on the leader.
type Auditor struct {
	Store  Store
	Voters func() []wire.Member
	// Probe reports which members are up.
	Probe func(context.Context, []wire.Member) []bool
	// Arrivals counts the times that a voter's etcd came up, and so read its disk anew.
	Arrivals watch.View[uint64]
	// Outvoted are the members whose data differs from a majority's.
	Outvoted *watch.Value[[]uint64]
	Health   *health.Reporter
}

// Run compares the voters each hour, and soon after one arrives.
func (a *Auditor) Run(ctx context.Context) error {
	defer a.Health.Clear()
	for watch.Wait(ctx, auditDelay) {
		_, arrived := a.Arrivals.Watch()
		found := a.audit(ctx)
		// A compaction in the middle of an audit looks like a difference too, but not again and again.
		for range auditRepeats {
			if found.differs() && !found.equal(a.audit(ctx)) {
				found = auditResult{}
			}
		}
		for _, member := range found.outvoted {
			slog.Warn("a voter's data differs from the majority's", "name", member.Name)
		}
		pause := auditRetry
		if found.complete {
			a.Health.Set(found.condition())
			a.Outvoted.Set(found.outvotedIDs())
			pause = auditPeriod
		}
		watch.Wait(ctx, pause, arrived)
	}
	return nil
}

// audit asks one voter at a time, since hashing pauses a member's writes.
func (a *Auditor) audit(ctx context.Context) auditResult {
	voters := a.Voters()
	if len(voters) < 2 {
		return auditResult{complete: true}
	}
	usage, err := a.Store.Usage(ctx)
	if err != nil {
		return auditResult{}
	}
	digests := map[uint64]datastore.Digest{}
	for i, up := range a.Probe(ctx, voters) {
		if !up {
			continue
		}
		member, digest, err := a.Store.DigestAt(ctx, voters[i].Address, usage.Revision)
		if err != nil || member != voters[i].ID {
			slog.Debug("cannot audit a voter", "name", voters[i].Name, "error", err)
			return auditResult{}
		}
		digests[member] = digest
	}
	return compareDigests(voters, digests)
}

type auditResult struct {
	// complete is false if the voters that are up could not all be compared.
	complete bool
	outvoted []wire.Member
	// disputed are voters that differ with no majority among them.
	disputed []wire.Member
}

// compareDigests compares the voters that gave a digest.
func compareDigests(voters []wire.Member, digests map[uint64]datastore.Digest) auditResult {
	heard := slices.DeleteFunc(slices.Clone(voters), func(m wire.Member) bool { _, gave := digests[m.ID]; return !gave })
	for _, voter := range heard {
		others := slices.DeleteFunc(slices.Clone(heard), func(m wire.Member) bool { return digests[m.ID] == digests[voter.ID] })
		if len(others) == 0 {
			return auditResult{complete: true}
		}
		if len(heard)-len(others) > len(voters)/2 {
			return auditResult{complete: true, outvoted: others}
		}
	}
	return auditResult{complete: true, disputed: heard}
}

func (r auditResult) differs() bool { return len(r.outvoted)+len(r.disputed) > 0 }

func (r auditResult) equal(other auditResult) bool {
	return slices.Equal(r.outvoted, other.outvoted) && slices.Equal(r.disputed, other.disputed)
}

func (r auditResult) outvotedIDs() (ids []uint64) {
	for _, member := range r.outvoted {
		ids = append(ids, member.ID)
	}
	return ids
}

func (r auditResult) condition() health.Condition {
	if len(r.disputed) == 0 {
		return health.Condition{}
	}
	var names []string
	for _, member := range r.disputed {
		names = append(names, member.Name)
	}
	slices.Sort(names)
	return health.Condition{
		Code:   health.EtcdDiverged,
		Cause:  "etcd's data differs between " + strings.Join(names, ", ") + ", and no majority of the voters agrees on it",
		Remedy: "Nothing was changed. Power on any voter that is off. If all are on, check their disks and run `nodeinit restore` with a backup.",
	}
}
