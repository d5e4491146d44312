// Package nodekeys is a node's part in rotation and revocation. It alone writes the node's keyring, and stores each change before anything shows it.
package nodekeys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	callTimeout = 10 * time.Second
	// settlesAfter is well over the time in which an API server that was told to restart stops counting as ready.
	settlesAfter = 4 * time.Second
)

// Keeper follows the leader's word on the tokens.
type Keeper struct {
	Home   datadir.Home
	Keys   *pki.Keyring
	Client *rpc.Client
	// RevokedPath is where Kubernetes' programs read whom to refuse.
	RevokedPath  string
	Slowness     cluster.Slowness
	Self         watch.View[wire.Report]
	Assignment   watch.View[wire.Assignment]
	Contact      watch.View[wire.Contact]
	Surroundings watch.View[wire.Surroundings]
	// Strangers have sent beacons with another token.
	Strangers watch.View[[]netip.Addr]
	// CardToken returns the one on the card, which may be newer than the node's.
	CardToken func() string
	// RunsWith each report whether some units have been started with the tokens.
	RunsWith []func(pki.Standing) bool
	// Leading returns who is awaited, if the node leads. It is nil on a node with a worker token.
	Leading   func() (_ wire.Awaited, leads bool)
	SetStatus func(wire.KeyStatus)
	Board     *health.Board

	// mu is held while the stored tokens or the memory change.
	mu     sync.Mutex
	stored datadir.Tokens
	memory watch.Value[map[string]cluster.Revocations]
	cut    watch.Value[*Cut]
	// told is the last news that the leader was given.
	told news
}

// Cut ends the daemon, which is to store other tokens once nothing runs that trusts the old one.
type Cut struct{ Tokens datadir.Tokens }

func (*Cut) Error() string { return "starting again with the cluster's new token" }

// Wake takes the tokens that the keyring was made of. It comes before any other part runs.
func (k *Keeper) Wake(tokens datadir.Tokens) error {
	memory, _, err := k.Home.RevokedFile().Load()
	k.stored = tokens
	k.memory.Set(memory)
	return cmp.Or(err, k.publish(k.Assignment.Get().Revoked))
}

// Run returns a *Cut, or datadir.ErrLeaving once it has stored a removal that it has heard of as it caught up.
func (k *Keeper) Run(ctx context.Context) error {
	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return k.keepFollowing(ctx) })
	parts.Go(func() error { return k.keepCatchingUp(ctx) })
	parts.Go(func() error {
		if cut, err := k.cut.Await(ctx, func(c *Cut) bool { return c != nil }); err == nil {
			return cut
		}
		return nil
	})
	return parts.Wait()
}

func (k *Keeper) keepFollowing(ctx context.Context) error {
	trouble := k.Board.Reporter()
	var (
		status       wire.KeyStatus
		calmSince    time.Time
		failingSince = time.Now()
	)
	for {
		// In this order, an admitted node never acts on an assignment from before it was admitted.
		contact, contactChanged := k.Contact.Watch()
		assignment, assignmentChanged := k.Assignment.Watch()
		around, aroundChanged := k.Surroundings.Watch()
		self, selfChanged := k.Self.Watch()
		_, keysChanged := k.Keys.Standing().Watch()

		err := k.publish(assignment.Revoked)
		if err == nil {
			status.Revoked = assignment.Revoked.Digest()
		}
		if contact.Leader.IsValid() && !contact.Removed {
			err = cmp.Or(err, k.follow(ctx, assignment.Keys, contact.Leader, around), k.shareMemory(ctx, assignment, contact.Leader))
		} else if hasDroppedTheOld(k.Keys.Standing().Get(), around) {
			err = k.update(func(t *datadir.Tokens) { t.Phase = pki.Alone })
		}

		standing, votes := k.Keys.Standing().Get(), self.Votes(assignment)
		runs := !slices.ContainsFunc(k.RunsWith, func(runs func(pki.Standing) bool) bool { return !runs(standing) })
		if standing != status.Standing || !runs || votes && !self.APIReady {
			calmSince = time.Now()
		}
		// A cluster that was never rotated has no use for this, and is spared the reports.
		status.Standing, status.Settled = standing, assignment.Keys.Token != "" && runs && (!votes || time.Since(calmSince) > k.Slowness.Stretch(settlesAfter))
		k.SetStatus(status)

		pause := time.Hour
		if err != nil || assignment.Keys.Token != "" && !status.Settled {
			pause = 500 * time.Millisecond
		}
		if err == nil {
			trouble.Clear()
		} else if time.Since(failingSince) > 30*time.Second {
			trouble.Set(health.Condition{
				Code:   health.RotationStuck,
				Cause:  "this node cannot follow the cluster's keys: " + err.Error(),
				Remedy: "It is tried again. If no voter has the new token, run `nodeinit rotate` again.",
			})
		}
		if !watch.Wait(ctx, pause, contactChanged, assignmentChanged, aroundChanged, selfChanged, keysChanged) {
			return nil
		}
		if err == nil {
			failingSince = time.Now()
		}
	}
}

// hasDroppedTheOld lets a node that was off in mid-rotation go on without a leader, which may be waiting for its vote.
func hasDroppedTheOld(own pki.Standing, around wire.Surroundings) bool {
	return own.Phase < pki.Alone && slices.ContainsFunc(around.Trusted(), func(peer wire.PeerStatus) bool {
		return peer.LocalMember.HoldsData && peer.Keys.Token == own.Token && peer.Keys.Phase == pki.Alone && peer.Keys.Count > 1
	})
}

// follow never goes back. A leader that is behind, as after a restore, comes forward.
func (k *Keeper) follow(ctx context.Context, order wire.KeyOrder, leader netip.Addr, around wire.Surroundings) error {
	own := k.Keys.Standing().Get()
	if order.Token == "" || order.Token != own.Token && k.Keys.Has(order.Token) {
		return nil
	}
	if order.Token != own.Token || own.Count < order.Count {
		tokens, err := k.fetch(ctx, order, sourcesOf(order, leader, around))
		if err != nil {
			return err
		}
		if tokens.Phase = order.Phase; order.Token == own.Token && own.Count > 1 {
			tokens.Phase = max(order.Phase, own.Phase)
		}
		if err := k.update(func(t *datadir.Tokens) { t.Tokens = tokens }); err != nil {
			return err
		}
	}
	return k.update(func(t *datadir.Tokens) {
		t.Phase, t.Awaited, t.Confirmed = max(t.Phase, order.Phase), order.Awaited, nil
	})
}

// sourcesOf has the other voters too, since a new leader may lack the token itself.
func sourcesOf(order wire.KeyOrder, leader netip.Addr, around wire.Surroundings) []netip.Addr {
	sources := []netip.Addr{leader}
	for _, peer := range around.Trusted() {
		if peer.Keys.Token == order.Token && peer.Address != leader {
			sources = append(sources, peer.Address)
		}
	}
	return sources
}

func (k *Keeper) fetch(ctx context.Context, order wire.KeyOrder, sources []netip.Addr) (_ pki.Tokens, failure error) {
	for _, source := range sources {
		calling, cancel := context.WithTimeout(ctx, k.Slowness.Stretch(callTimeout))
		grant, err := rpc.Trusted(rpc.Post[wire.TokenGrant](calling, k.Client, source.String(), wire.RouteTokens, wire.TokenRequest{Signer: k.Keys.Signer()}))
		cancel()
		if err == nil {
			var given *pki.Keyring
			if given, err = k.check(grant.Tokens); err == nil && given.Standing().Get().Token == order.Token && given.Standing().Get().Count >= order.Count {
				return grant.Tokens, nil
			}
		}
		failure = cmp.Or(failure, err, errors.New("no voter that it can reach has the new token"))
	}
	return pki.Tokens{}, failure
}

// check returns the keyring of tokens that a node was given. They must not make it more than it is.
func (k *Keeper) check(tokens pki.Tokens) (*pki.Keyring, error) {
	given, err := pki.KeyringOf(k.Keys.Cluster(), tokens)
	if err == nil && given.IsFull() != k.Keys.IsFull() {
		err = errors.New("its card has another kind of token than the cluster knows it by: put the new seed on it")
	}
	return given, err
}

// update stores a change, and then has it take effect.
func (k *Keeper) update(change func(*datadir.Tokens)) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	next := k.stored
	if change(&next); reflect.DeepEqual(next, k.stored) {
		return nil
	}
	if _, err := k.check(next.Tokens); err != nil {
		return err
	}
	if err := k.Home.TokensFile().Save(next); err != nil {
		return fmt.Errorf("store the cluster's tokens: %w", err)
	}
	if next.Phase != k.stored.Phase {
		slog.Info("replacing the cluster's token", "phase", next.Phase)
	}
	k.stored = next
	return k.Keys.Set(next.Tokens)
}

// Stored returns what the node has on its disk.
func (k *Keeper) Stored() datadir.Tokens {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.stored
}

// Hold takes the operator's new token for a rotation.
func (k *Keeper) Hold(token string, former []string) error {
	return k.update(func(t *datadir.Tokens) { t.Tokens = t.Holding(token).WithFormer(former) })
}

// LearnFormer adds tokens that only open what they have sealed.
func (k *Keeper) LearnFormer(former []string) error {
	return k.update(func(t *datadir.Tokens) { t.Tokens = t.WithFormer(former) })
}
