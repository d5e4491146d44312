// Package checkin finds the leader and stays in touch with it.
package checkin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	checkInTimeout = wire.CheckInHold + 4*time.Second
	checkInRetry   = 500 * time.Millisecond
	// patience is how long a node is out of touch before it says so. An election is no news.
	patience = 5 * time.Second
)

// Joiner checks in with the leader, for as long as the node runs. The first
// check-in joins the cluster; each later one fetches what has changed.
type Joiner struct {
	Home datadir.Home
	// Seed is the card's.
	Seed         config.Config
	Keys         *pki.Keyring
	Client       *rpc.Client
	Clock        *Clock
	Slowness     cluster.Slowness
	Membership   datadir.Membership
	Removal      datadir.Removal
	Self         watch.View[wire.Report]
	Surroundings watch.View[wire.Surroundings]
	// Assignment and Contact are the results.
	Assignment *watch.Value[wire.Assignment]
	Contact    *watch.Value[wire.Contact]
	// RemovalHealth has the condition of a node that was removed before.
	Health, RemovalHealth *health.Reporter
	// SetAssignment tells the report.
	SetAssignment func(wire.Assignment)

	have    string
	unsaved bool
}

// Run returns rpc.ErrDuplicate if the leader knows another machine as this
// node, rpc.ErrReset if it is to be wiped, datadir.ErrLeaving once it has stored a new
// Removal, and datadir.ErrReadmitted if the leader knows of none.
func (j *Joiner) Run(ctx context.Context) error {
	inTouchAt, removed := time.Now(), j.Removal != datadir.Removal{}
	for ctx.Err() == nil {
		self, selfChanged := j.Self.Watch()
		around, aroundChanged := j.Surroundings.Watch()
		leader := findLeader(self, around, j.Contact.Get().Leader)

		var condition health.Condition
		if leader.IsValid() {
			err := j.checkIn(ctx, leader, self, selfChanged)
			if errors.Is(err, rpc.ErrDuplicate) {
				return err
			}
			if err == nil && removed {
				return datadir.ErrReadmitted
			}
			if err == nil {
				inTouchAt = time.Now()
				j.Health.Clear()
			}
			if err == nil || errors.Is(err, context.Canceled) {
				continue
			}
			if errors.Is(err, rpc.ErrRemoved) || errors.Is(err, rpc.ErrReset) {
				if err := j.leave(ctx, leader, err); err != nil {
					return err
				}
				continue
			}
			condition = health.Condition{
				Code:   health.JoinFailed,
				Cause:  fmt.Sprintf("the leader at %s does not take this node's check-in: %v", leader, err),
				Remedy: "It is tried again. If this lasts, see the leader's own conditions in `nodeinit status`.",
			}
		} else {
			condition = leaderless(j.Seed.Cluster, j.Keys.IsFull(), self, j.Membership.Assignment, around)
		}
		j.Contact.Update(func(c *wire.Contact) { c.Leader = netip.Addr{} })
		if time.Since(inTouchAt) > j.Slowness.Stretch(patience) && !removed {
			j.Health.Set(condition)
		}
		watch.Wait(ctx, checkInRetry, selfChanged, aroundChanged)
	}
	return nil
}

// leave takes the word that the node was removed or reset. One that stays as it is goes on asking, in case it is reset later.
func (j *Joiner) leave(ctx context.Context, leader netip.Addr, word error) error {
	next := datadir.Removal{Cluster: j.Seed.Cluster, Name: j.Membership.Assignment.Name, Fingerprint: j.Keys.Fingerprint(), Erased: j.Removal.Erased}
	if errors.Is(word, rpc.ErrReset) {
		if next.Refused = datadir.RefuseWipe(word); next.Refused == "" {
			return word
		}
	}
	if next != j.Removal {
		// Once the token is erased from the disk, a restart would lose it, and no later order could be heard.
		if err := j.Home.RemovalFile().Save(next); err != nil || !next.Erased {
			return errors.Join(datadir.ErrLeaving, err)
		}
		j.Removal = next
		j.RemovalHealth.Set(next.Condition(true))
	}
	j.Contact.Set(wire.Contact{Leader: leader, Admitted: true, Removed: true})
	watch.Wait(ctx, wire.CheckInHold)
	return nil
}

// checkIn is cut short, with context.Canceled, when there is something new to
// report or somebody else to report it to.
func (j *Joiner) checkIn(ctx context.Context, leader netip.Addr, self wire.Report, selfChanged <-chan struct{}) error {
	ctx, cancel := context.WithTimeout(ctx, j.Slowness.Stretch(checkInTimeout))
	defer cancel()
	if j.Slowness > 1 {
		selfChanged = nil // A call that is cut short costs a handshake, which takes longer than waiting.
	}
	go func() {
		defer cancel()
		for {
			around, aroundChanged := j.Surroundings.Watch()
			if findLeader(self, around, leader) != leader {
				return
			}
			select {
			case <-aroundChanged:
			case <-selfChanged:
				return
			case <-ctx.Done():
				return
			}
		}
	}()

	message := wire.CheckIn{Report: self, Have: j.have}
	if j.Contact.Get().Leader != leader {
		message.Have = "" // Have the leader answer at once.
	}
	answer, err := rpc.Post[wire.Versioned[wire.Assignment]](ctx, j.Client, leader.String(), wire.RouteCheckIn, message)
	if _, err := rpc.Trusted(answer, err); err != nil {
		return err
	}
	next := datadir.Membership{Assignment: answer.Body.Value, SeedSettings: keys.SettingsOf(j.Seed)}
	next.Assignment.Config = wire.ConfigOrder{} // A turn is not to outlast the daemon, and need not wear the disk.
	if held := j.Membership.Assignment; held.ClusterID == next.Assignment.ClusterID && held.ClusterEpoch.Compare(next.Assignment.ClusterEpoch) > 0 {
		return errors.New("its data is older than what this node has seen, so it runs from a stale copy of a disk")
	}
	if j.unsaved || !reflect.DeepEqual(next, j.Membership) {
		// A full disk must not keep a member from hearing that, say, an address changed.
		err := j.Home.MembershipFile().Save(next)
		if j.unsaved = err != nil; j.unsaved && self.ClusterID != next.Assignment.ClusterID {
			return err
		}
	}
	j.have = answer.Body.Digest
	j.adopt(next, answer.Body.Value)

	offset := time.Duration(0)
	if answer.From.ID != self.ID {
		offset = j.Clock.Follow(answer.From.ClockOffset)
	}
	j.Contact.Set(wire.Contact{Leader: leader, Admitted: true, ClockOffset: offset})
	return nil
}

func (j *Joiner) adopt(next datadir.Membership, assignment wire.Assignment) {
	if j.Membership.Assignment.ClusterID != next.Assignment.ClusterID {
		slog.Info("joined", "cluster", j.Seed.Cluster, "id", next.Assignment.ClusterID, "name", next.Assignment.Name)
	}
	j.Membership = next
	j.Assignment.Set(assignment)
	j.SetAssignment(assignment)
}
