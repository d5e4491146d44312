package nodekeys

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// keepCatchingUp asks the machines that have another token, since that may be this cluster's new one.
func (k *Keeper) keepCatchingUp(ctx context.Context) error {
	shutOut := k.Board.Reporter()
	fresh := watch.Backoff(time.Second, 30*time.Second)
	pauses, since := fresh, time.Now()
	for {
		around, aroundChanged := k.Surroundings.Watch()
		strangers, strangersChanged := k.Strangers.Watch()
		contact, contactChanged := k.Contact.Watch()
		targets := around.Foreign
		if !contact.Leader.IsValid() {
			targets = slices.Concat(targets, strangers)
		}
		if len(targets) == 0 || contact.Removed || k.Self.Get().ClusterID == "" {
			shutOut.Clear()
			if !watch.Wait(ctx, time.Minute, aroundChanged, strangersChanged, contactChanged) {
				return nil
			}
			pauses, since = fresh, time.Now()
			continue
		}
		if err := k.catchUp(ctx, targets); err != nil {
			return err
		}
		var condition health.Condition
		if len(around.Foreign) > 0 && !contact.Leader.IsValid() && time.Since(since) > time.Minute {
			condition = health.Condition{
				Code:   health.WrongToken,
				Cause:  fmt.Sprintf("the machine at %s has another token, and does not give it to this node", around.Foreign[0]),
				Remedy: "If the cluster's keys were rotated, see that it has a leader. If it has, this disk was left out or is an old copy: put the new seed on its card, and reboot.",
			}
		}
		shutOut.Set(condition)
		// The voters of a cluster that is being rotated after a theft need a while to have a leader again.
		if time.Since(since) < time.Minute {
			pauses = fresh
		}
		if !watch.Wait(ctx, k.Slowness.Stretch(pauses.Step())) {
			return nil
		}
	}
}

// catchUp returns nil if nobody has news.
func (k *Keeper) catchUp(ctx context.Context, targets []netip.Addr) error {
	card, _ := pki.NewKeyring(k.Keys.Cluster(), k.CardToken()) // Without one there is only the node's own key.
	asking, ctx := errgroup.WithContext(ctx)
	asking.SetLimit(8)
	for _, address := range targets {
		asking.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, k.Slowness.Stretch(callTimeout))
			defer cancel()
			if card != nil && !k.Keys.Has(card.Signer()) {
				if err := k.tryCard(ctx, card, address); err != nil {
					return err
				}
			}
			return k.ask(ctx, address)
		})
	}
	return asking.Wait()
}

// tryCard takes an unknown token from the card if it leads to the node's own cluster, which its ID tells.
func (k *Keeper) tryCard(ctx context.Context, card *pki.Keyring, address netip.Addr) error {
	answer, err := rpc.Trusted(rpc.Get[wire.Versioned[wire.Report]](ctx, k.Client.With(card), address.String(), wire.RouteNode))
	if err == nil && answer.Value.ClusterID == k.Self.Get().ClusterID {
		return &Cut{datadir.Tokens{Tokens: card.Tokens().WithFormer(k.Stored().All)}}
	}
	return nil
}

func (k *Keeper) ask(ctx context.Context, address netip.Addr) error {
	self := k.Self.Get()
	answer, err := rpc.Post[wire.TokenGrant](ctx, k.Client.CatchingUp(), address.String(), wire.RouteTokens, wire.TokenRequest{Signer: k.Keys.Signer()})
	grant := answer.Body
	if err != nil || !k.Keys.Endorses(grant.Statement(self.ClusterID, self.ID), grant.Endorsement) {
		slog.Debug("no token to catch up with", "from", address, "error", err)
		return nil
	}
	if grant.Removed {
		return errors.Join(datadir.ErrLeaving, k.Home.RemovalFile().Save(datadir.Removal{Cluster: k.Keys.Cluster(), Name: self.Name, Fingerprint: k.Keys.Fingerprint()}))
	}
	if given, err := k.check(grant.Tokens); err == nil && !k.Keys.Has(given.Standing().Get().Token) {
		return &Cut{datadir.Tokens{Tokens: grant.Tokens, Confirmed: grant.Confirmed}}
	}
	return nil
}
