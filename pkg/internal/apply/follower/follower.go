package follower

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/keys"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/revision"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	trialPoll   = 100 * time.Millisecond
	callTimeout = 2 * time.Minute
)

// Leader is the leader's side.
type Leader interface {
	Offer(ctx context.Context, at netip.Addr, card revision.Card) error
	Fetch(ctx context.Context, at netip.Addr) (revision.Document, error)
}

// Machine is what runs with the configuration.
type Machine interface {
	// Vet says why the machine could not even try one.
	Vet(ctx context.Context, s *seed.Seed) error
	// Take has the running machine follow it.
	Take(ctx context.Context, s *seed.Seed)
	// Hide names the secrets to keep out of conditions and logs.
	Hide(secrets []string)
}

// UnitManager is systemd.
type UnitManager interface {
	Try(names []units.Name)
	Exits(ctx context.Context, name units.Name) (count uint32, down bool, err error)
	LastWords(ctx context.Context, name units.Name) string
	Reboot(ctx context.Context) error
}

// Check reports whether a part of the daemon has done what it can about a configuration.
type Check func(config.Config) bool

// Link is what exists only once the node has an address and its keys.
type Link struct {
	Leader   Leader
	Checks   []Check
	Slowness cluster.Slowness
}

// Follower runs from before the node has an address, since a change may have taken that away.
type Follower struct {
	Home       datadir.Home
	File       state.File[Stored]
	Boot       string
	Machine    Machine
	Units      UnitManager
	Loader     Loader
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	// Reached is true once another machine has called this one.
	Reached   watch.View[bool]
	Board     *health.Board
	SetStatus func(wire.ConfigStatus)

	link       atomic.Pointer[Link]
	card       *seed.Seed
	cardValues keys.Values
	stored     Stored
	running    *seed.Seed
	// next has been read, and waits for the node's turn.
	next    *candidate
	trial   *trialClock
	offered time.Time
	args    argsState
	// trouble is why the leader could not be asked, since troubledAt.
	trouble    error
	troubledAt time.Time
}

type candidate struct {
	revision.Document
	seed  *seed.Seed
	needs keys.Needs
	same  bool
}

// Wake returns the seed that the node starts with.
func (f *Follower) Wake(card *seed.Seed, inCluster bool) (_ *seed.Seed, err error) {
	if f.cardValues, err = keys.Of(card); err != nil {
		return nil, err
	}
	before, exists, err := f.File.Load()
	if err != nil {
		return nil, err
	}
	if !exists || !f.Home.SameCluster(before.Fingerprint, card.Config) {
		if before, err = storedFor(card, inCluster); err != nil {
			return nil, err
		}
	}
	demoted := before.Full && !card.Config.Token.IsFull()
	if before.Full = card.Config.Token.IsFull(); demoted {
		before = before.forWorker(f.cardValues)
		if err := f.File.Overwrite(before); err != nil {
			return nil, err
		}
	}
	f.card, f.stored = card, before.wake(f.cardValues, inCluster, f.Boot)
	f.wakeArgs()
	if f.running, err = f.stored.running(f.Boot).Seed(card); err != nil {
		return nil, fmt.Errorf("%s: %w", f.File.Path, err)
	}
	if last, err := before.running(f.Boot).Seed(card); err == nil {
		f.retire(last)
	}
	f.save()
	f.hide()
	f.SetStatus(f.status())
	return f.running, nil
}

// EditedVIP reports whether the card has changed the VIP, and the leader is yet to hear of it. It is for before Run.
func (f *Follower) EditedVIP() bool {
	_, edited := f.stored.Edited[keys.VIP]
	return edited
}

// Connect lets the follower talk to the leader.
func (f *Follower) Connect(link Link) { f.link.Store(&link) }

// Run follows the leader's orders.
func (f *Follower) Run(ctx context.Context) error {
	failed, unmet := f.Board.Reporter(), f.Board.Reporter()
	for {
		assignment, assignmentChanged := f.Assignment.Watch()
		contact, contactChanged := f.Contact.Watch()
		order, link, pause := assignment.Config, f.link.Load(), time.Minute
		switch {
		case f.stored.RebootFrom == f.Boot:
			// The file must say so first, or the next boot would begin the trial again.
			if pause = 10 * time.Second; f.save() {
				f.note(f.Units.Reboot(ctx))
			}
		case f.stored.onTrial(f.Boot):
			f.watchTrial(ctx)
		case link != nil && contact.Leader.IsValid() && !contact.Removed:
			if f.note(f.follow(ctx, link.Leader, contact.Leader, order)); f.trouble != nil || order.WantsCard {
				pause = time.Second
			}
		default:
			f.note(nil) // Other parts say why there is no leader.
		}
		f.keepArgs()
		if f.stored.onTrial(f.Boot) || f.stored.RebootFrom == f.Boot && pause == time.Minute {
			pause = trialPoll
		} else if pause == time.Minute && f.stored.Good.Digest != order.Digest && order.Digest != "" && f.next == nil && !f.stored.Refused.Answers(order) {
			pause = time.Second
		}
		f.SetStatus(f.status())
		failed.Set(f.condition(order))
		unmet.Set(unmetCondition(order.Unmet))
		if !watch.Wait(ctx, pause, assignmentChanged, contactChanged) {
			return nil
		}
	}
}

func (f *Follower) follow(ctx context.Context, leader Leader, at netip.Addr, order wire.ConfigOrder) error {
	calling, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	s := &f.stored
	if s.Trial != nil && order.Digest != "" && (order.Digest != s.Trial.Digest || !order.Go) {
		s.Trial = nil // Its turn was taken back before the reboot.
		f.save()
	}
	switch {
	case order.WantsCard && time.Since(f.offered) > time.Second, len(s.Edited) > 0 && order.Digest != "":
		return f.offer(calling, leader, at)
	case len(s.Edited) > 0 || s.Trial != nil || order.Digest == "" || order.Digest == s.Good.Digest || s.Refused.Answers(order):
		f.next = nil
		return nil
	}
	if f.next == nil || f.next.Digest != order.Digest {
		document, err := leader.Fetch(calling, at)
		if f.next = nil; err != nil || document.Digest != order.Digest { // A later order is on its way.
			return err
		}
		if f.next, err = f.read(ctx, document); err != nil {
			f.refuse(order, err.Error())
			return nil
		}
	}
	switch {
	case f.next.same:
		s.Good, f.next = f.next.Document, nil
		f.save()
	case order.Go:
		f.begin(ctx, order)
	}
	return nil
}

func (f *Follower) offer(ctx context.Context, leader Leader, at netip.Addr) error {
	s := &f.stored
	card := revision.Card{
		Digests: s.Good.Values.Digests(), Values: maps.Clone(s.Good.Values), Edited: s.Edited, Own: s.Good.Own, InitialNodes: f.card.Config.InitialNodes,
		// One that has had a configuration is asked again after the restore of a backup that has none.
		Veteran: s.Veteran || s.Good.Digest != "",
	}
	maps.DeleteFunc(card.Values, func(_ string, value json.RawMessage) bool {
		return !f.card.Config.Token.IsFull() && len(value) > revision.LargestFromWorker
	})
	if err := leader.Offer(ctx, at, card); err != nil {
		return err
	}
	s.Edited, f.offered = nil, time.Now()
	f.save()
	return nil
}

func (f *Follower) read(ctx context.Context, document revision.Document) (_ *candidate, err error) {
	document.Values, document.OnCard = document.Values.With(f.cardValues, document.OnCard), nil
	changed := keys.Differing(f.stored.Good.Values.Digests(), document.Values.Digests())
	c := &candidate{Document: document, same: len(changed) == 0}
	if c.seed, err = document.Values.Seed(f.card); err == nil && slices.Contains(changed, keys.Network) {
		err = f.Machine.Vet(ctx, c.seed)
	}
	if err != nil {
		return nil, err
	}
	c.needs = keys.NeedsOf(changed, f.running, c.seed)
	return c, nil
}

func (f *Follower) refuse(order wire.ConfigOrder, cause string) {
	f.stored.Refused, f.next = wire.ConfigRefusal{Digest: order.Digest, Revision: order.Revision, Cause: cause}, nil
	f.save()
}

// begin stores the trial before anything changes.
func (f *Follower) begin(ctx context.Context, order wire.ConfigOrder) {
	next, staged := f.next, f.stored
	staged.Trial = &Trial{Document: next.Document, Revision: order.Revision, Needs: next.needs, WasReady: f.isReady(), Troubles: f.troubles()}
	staged.Trial.RebootBack = keys.NeedsOf(keys.Differing(staged.Good.Values.Digests(), next.Values.Digests()), next.seed, f.running).Reboot
	if next.needs.Reboot {
		staged.Trial.StagedIn = f.Boot
	} else {
		staged.Trial.RanIn, staged.Trial.Starts = f.Boot, 1
	}
	if err := f.File.Save(staged); err != nil {
		f.refuse(order, "it cannot store the change: "+err.Error())
		return
	}
	slog.Info("trying a change to the configuration", "revision", order.Revision, "restarts", strings.Join(next.needs.Restarts, ","), "reboot", next.needs.Reboot)
	if f.stored, f.next = staged, nil; !next.needs.Reboot {
		f.startClock(ctx)
		f.take(ctx, next.seed)
		f.watchTrial(ctx)
	}
}

func (f *Follower) take(ctx context.Context, next *seed.Seed) {
	last := f.running
	f.running = next
	f.retire(last)
	f.hide()
	f.Machine.Take(ctx, next)
}

// retire remembers the secrets that the node no longer has, and its journal may.
func (f *Follower) retire(last *seed.Seed) {
	known := sets.New(slices.Concat(f.running.Secrets(), f.stored.FormerSecrets)...)
	gone := slices.DeleteFunc(last.Secrets(), known.Has)
	all := append(gone, f.stored.FormerSecrets...)
	f.stored.FormerSecrets = all[:min(len(all), mostFormerSecrets)]
}

func (f *Follower) hide() { f.Machine.Hide(slices.Concat(f.running.Secrets(), f.stored.FormerSecrets)) }

// save is for what the node can go on without: on a full disk, it does the same again after the next start.
func (f *Follower) save() bool {
	err := f.File.Save(f.stored)
	if err != nil {
		slog.Warn("cannot store the configuration", "error", err)
	}
	return err == nil
}

func (f *Follower) note(err error) {
	if f.trouble == nil {
		f.troubledAt = time.Now()
	}
	f.trouble = err
}
