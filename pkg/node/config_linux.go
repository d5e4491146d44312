package node

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/coordinator"
	"github.com/nodeinit/nodeinit/pkg/internal/apply/follower"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/redact"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/hostconf"
	"github.com/nodeinit/nodeinit/pkg/internal/cloudinit/setup"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/leader"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/datadir"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/journal"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/management"
	"github.com/nodeinit/nodeinit/pkg/internal/status/report"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

// configured is the machine as the follower sees it. It is the one writer of what the node runs with.
type configured struct {
	host     setup.Machine
	registry *registry.Client
	report   *report.Assembler
	redactor redact.Redactor
	// formerSecrets are those of earlier cards.
	formerSecrets []string

	config watch.Value[config.Config]
	fqdn   watch.Value[string]
	files  watch.Value[[]hostconf.File]
}

func (*configured) Vet(ctx context.Context, s *seed.Seed) error {
	if s.Host.Network == nil {
		return nil
	}
	return setup.CheckNetwork(ctx, s.Host.Network)
}

// Take writes files before it lets a unit start with a flag that names one.
func (c *configured) Take(ctx context.Context, s *seed.Seed) {
	c.host.Apply(ctx, s.Host)
	c.registry.Follow(registry.SettingsOf(s.Config))
	c.report.SetPlace(cluster.Role(s.Config.Role), s.Config.Zone)
	c.fqdn.Set(s.Host.FQDN)
	c.files.Set(s.Host.Files)
	c.config.Set(s.Config)
}

func (c *configured) Hide(secrets []string) {
	c.redactor.Replace(slices.Concat(secrets, c.formerSecrets)...)
}

// extra returns a unit's flags, and the files that those name, so that a change to either restarts it.
func (c *configured) extra(name units.Name) (args []string, inputs []byte) {
	args = c.config.Get().ExtraArgs[config.Component(name)]
	for _, file := range c.files.Get() {
		if file.IsNamedIn(args) {
			inputs = append(inputs, file.Content...)
		}
	}
	return args, inputs
}

// configure chooses what the node runs with, from its card and from what its cluster last gave it, and sets the machine up for that.
func (d *daemon) configure(ctx context.Context) {
	c := &d.configured
	c.host.Ledger, c.host.Health = filepath.Join(string(home), "host-setup.json"), d.board.Reporter()
	c.registry, c.report, c.formerSecrets = registry.NewClient(nil), &d.report, home.Secrets(d.card)
	c.redactor = redact.New(c.formerSecrets...)
	d.units.Redactor, d.units.Extra = c.redactor, c.extra
	d.board.Hide(c.redactor.Text)
	slog.SetDefault(slog.New(journal.NewHandler().Hiding(c.redactor)))
	d.follower = &follower.Follower{
		Home: home, File: follower.File(home), Boot: d.bootID, Machine: c, Units: &d.units, Loader: d.disk,
		Self: d.self, Assignment: &d.assignment, Contact: &d.contact, Reached: &d.reached, Board: &d.board, SetStatus: d.report.SetConfig,
	}
	var err error
	if d.removal != (datadir.Removal{}) {
		d.seed, err = follower.AfterRemoval(d.follower.File, d.card)
		d.follower = nil
		c.Hide(d.seed.Secrets())
	} else {
		memory, _ := home.Recall() // Await has just read it.
		if d.seed, err = d.follower.Wake(d.card, memory.InCluster()); err != nil {
			d.seed, d.follower = d.card, nil // That may still get it into its cluster, from where it can be looked at.
		}
	}
	if err != nil {
		d.board.Reporter().Set(health.Condition{
			Code:   health.ConfigFailed,
			Cause:  "this node runs on its card alone, because its stored configuration is unusable: " + err.Error(),
			Remedy: "If a newer release wrote it, boot that release. Otherwise delete " + home.ConfigPath() + " and reboot.",
		})
	}
	c.Take(ctx, d.seed)
}

// coordinate makes the leader keep the configuration.
func (d *daemon) coordinate(server *management.Server, store *datastore.Client) {
	c := &coordinator.Coordinator{ClusterName: d.seed.Config.Cluster, Keys: d.keys, Blobs: store, Self: d.self, Health: d.board.Reporter()}
	server.Describe, server.Addons = append(server.Describe, c.Describe), append(server.Addons, c.Routes())
	server.Leader.Hooks = append(server.Leader.Hooks, leader.Hooks{Duty: func(ctx context.Context, t *leader.Term) error {
		var session kube.Session
		return c.Lead(ctx, t, func(ctx context.Context, node string, remove, add []string) error {
			client, err := t.Kubernetes(&session)
			if err != nil {
				return err
			}
			return client.ChangeTaints(ctx, node, remove, add)
		})
	}})
}
