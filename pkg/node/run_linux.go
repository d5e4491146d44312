package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/addon"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/follower"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/setup"
	"github.com/nodeinit/nodeinit/pkg/internal/join/activeseed"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/host"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/journal"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/nodeop/reboot"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/trust/nodekeys"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/updater"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	home      = datadir.Home("/var/lib/nodeinit")
	imagesDir = "/usr/share/nodeinit/images"
)

type runner = addon.Runner

// Options is what the daemon cannot find out for itself.
type Options struct {
	Version string
}

// Run is the boot daemon. It returns nil when ctx ends, and an error if it must be started again.
func Run(ctx context.Context, options Options) error {
	if _, err := os.Stat(imagesDir); err != nil {
		return errors.New("this is not a nodeinit node, and the daemon would take the machine over: boot the image, or try `nodeinit lab up`")
	}
	logToJournal()
	slog.Info("starting", "version", options.Version)
	d := &daemon{}
	d.self = d.report.Report()
	var trouble health.Condition
	d.disk, d.slots, trouble = updater.Wake()
	d.board.Reporter().Set(trouble)
	d.version = cmp.Or(d.slots.Running.Version, options.Version)
	parts, running := errgroup.WithContext(ctx)
	start := func(runners ...runner) {
		for _, r := range runners {
			parts.Go(func() error { return r.Run(running) })
		}
	}
	start(d.statusOutputs()...)
	parts.Go(func() error { return d.boot(running, start) })

	err := parts.Wait()
	if ctx.Err() != nil {
		return nil //nolint:nilerr // The end of ctx is no failure.
	}
	switch cut, isCut := errors.AsType[*nodekeys.Cut](err); {
	case isCut:
		return errors.Join(err, d.cutOver(ctx, cut.Tokens))
	case errors.Is(err, rpc.ErrDuplicate):
		return errors.Join(fmt.Errorf("starting over as a new node: %w", err), d.stopBeingANode(ctx), home.BecomeNewNode(), d.units.Reboot(ctx))
	case errors.Is(err, datadir.ErrCopied):
		return errors.Join(err, d.units.Reboot(ctx))
	case errors.Is(err, rpc.ErrReset):
		return errors.Join(err, d.stopBeingANode(ctx), d.keepErasedTokens(), home.Reset(ctx, &d.units, d.bootID, d.card))
	case errors.Is(err, datadir.ErrLeaving):
		return errors.Join(err, d.stopBeingANode(ctx))
	case errors.Is(err, datadir.ErrReadmitted):
		return errors.Join(err, d.keepErasedTokens(), home.Readmit(d.card), d.units.Reboot(ctx)) // That puts the defaults back into the folders that were emptied.
	}
	return err
}

// boot starts the parts in stages, each of which needs the one before.
func (d *daemon) boot(ctx context.Context, start func(...runner)) (err error) {
	if d.bootID, err = reboot.BootID(); err != nil {
		return err
	}
	if err := home.FinishReset(d.bootID, datadir.WorkloadDirs); err != nil {
		return err
	}
	if d.removal, err = home.Removal(); err != nil {
		return err
	}
	hasToken := true
	if d.removal == (datadir.Removal{}) {
		_ = follower.Prepare(home) // What is unreadable is reported as it is read again.
		d.card, err = d.awaitSeed(ctx)
	} else {
		hasToken, err = d.leave(ctx)
	}
	if err != nil {
		return err
	}
	d.configure(ctx)
	for _, warning := range d.seed.Warnings {
		slog.Warn("passed over in the seed: " + warning)
	}
	slog.Info("using the seed", "cluster", d.seed.Config.Cluster, "ignored", strings.Join(d.seed.Ignored, ","))
	d.clusterName.Set(d.seed.Config.Cluster)
	d.report.SetName(d.seed.Hostname)
	adapters := &setup.Network{Config: d.seed.Host.Network, Health: d.board.Reporter()}
	adapters.Apply(ctx)
	vip := activeseed.FollowVIP(home, d.seed.Config, d.follower != nil && d.follower.EditedVIP(), &d.assignment, &d.contact)
	start(&d.configured.host, adapters, vip, &network.Monitor{Subnet: d.seed.Config.Subnet, VIP: &vip.VIP, Link: &d.link, Health: d.board.Reporter()})
	if d.follower != nil {
		start(d.follower)
	}
	if !hasToken {
		return nil
	}
	if err := d.awaitLink(ctx); err != nil {
		return err
	}
	storage := d.board.Reporter()
	for {
		parts, err := d.wire(host.Hardware())
		if err == nil {
			storage.Clear()
			start(parts...)
			return nil
		}
		if errors.Is(err, datadir.ErrCopied) {
			return err
		}
		storage.Set(datadir.Unreadable(err))
		if !watch.Wait(ctx, 10*time.Second) {
			return nil
		}
	}
}

// awaitLink waits because only with its network card's driver loaded can a board be
// recognised. An edge node that has joined runs its pods even with its router off.
func (d *daemon) awaitLink(ctx context.Context) error {
	waiting := ctx
	if memory, _ := home.Recall(); memory.InCluster() && d.seed.Config.Role == config.RoleEdge { // wire reports a failure.
		var cancel context.CancelFunc
		waiting, cancel = context.WithTimeout(ctx, 15*time.Second)
		defer cancel()
	}
	_, _ = d.link.Await(waiting, func(l network.Link) bool { return l.Address.IsValid() })
	return ctx.Err()
}

// awaitSeed follows the network meanwhile, so that a machine without a seed can show its address.
func (d *daemon) awaitSeed(ctx context.Context) (*seed.Seed, error) {
	waiting, stop := context.WithCancel(ctx)
	monitor := &network.Monitor{Link: &d.link, Health: d.board.Reporter()}
	var following errgroup.Group
	following.Go(func() error { return monitor.Run(waiting) })
	found, err := activeseed.Await(ctx, home, seed.Kept.Find, func(s *seed.Seed) { vetNetwork(context.WithoutCancel(ctx), s) }, &d.board)
	stop()
	err = errors.Join(err, following.Wait(), ctx.Err())
	// The seed may choose another address.
	monitor.Health.Clear()
	d.link.Set(network.Link{})
	return found, err
}

func vetNetwork(ctx context.Context, s *seed.Seed) {
	if s.Host.Network == nil {
		return
	}
	if err := setup.CheckNetwork(ctx, s.Host.Network); err != nil {
		s.Host.Network, s.Mistakes = nil, append(s.Mistakes, seed.Mistake{Key: "network-config", Message: err.Error()})
	}
}

func logToJournal() { slog.SetDefault(slog.New(journal.NewHandler())) }
