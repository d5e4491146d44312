// Package controlplane runs Kubernetes' control plane on a voter.
package controlplane

import (
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// maxClockSkew is half the leeway that API servers give each other's tokens.
const maxClockSkew = 30 * time.Second

// Units are the units that Components runs, in the order in which to stop them.
var Units = []units.Name{component.AddonsUnit, component.SchedulerUnit, component.ControllerManagerUnit, component.APIServerUnit}

// Store is etcd, which has the cluster's secrets.
type Store interface {
	Load(ctx context.Context) (datastore.Registry, error)
}

// UnitManager is systemd.
type UnitManager interface {
	Ensure(ctx context.Context, spec units.Spec) error
	Keep(ctx context.Context, spec units.Spec, wanted bool) error
	Stop(ctx context.Context, names ...units.Name) error
	OnTrial(name units.Name) bool
	RunsAs(spec units.Spec) bool
	StartedAt(ctx context.Context, name units.Name) (time.Time, error)
	LastWords(ctx context.Context, name units.Name) string
	Configured(name units.Name) bool
	SetCPUWeight(ctx context.Context, name units.Name, weight uint64) error
}

// Components runs Kubernetes' control plane for as long as the node votes.
type Components struct {
	Keys   *pki.Keyring
	Key    ed25519.PrivateKey
	Store  Store
	Config watch.View[config.Config]
	Units  UnitManager
	// RunDir holds what lasts for one boot.
	RunDir string
	// Issue returns the certificate that it keeps under a label, renewed if need be.
	Issue      func(label string, ca pki.Authority, leaf pki.Leaf) (pki.KeyPair, error)
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	Etcd       watch.View[datastore.Status]
	// EtcdKeys are the tokens that etcd has been started with.
	EtcdKeys     watch.View[pki.Standing]
	Surroundings watch.View[wire.Surroundings]
	ReadyServers watch.View[[]netip.AddrPort]
	Connect      func(kube.Access) (API, error)
	// Hostname is the kernel's, by which a controller signs its lease.
	Hostname func() (string, error)
	Hooks    []Hooks
	// Admin is an administrator's way to the node's own API server, while that is ready.
	Admin *watch.Value[kube.Access]
	// FoundingToken is set before Admin is.
	FoundingToken *watch.Value[string]
	Health        *health.Reporter

	// secrets follow from the tokens, as they stood at secretsOf.
	secrets   *pki.Authorities
	secretsOf pki.Standing
	started   watch.Value[pki.Standing]
	// config is that of this pass, and acted that of the last.
	config config.Config
	acted  watch.Value[config.Config]
	// plane is what the units were last configured from.
	plane *component.ControlPlane
	pace  pace
	// issueErr holds the failures to issue a certificate in this pass, the hooks' too.
	issueErr error

	sightings map[units.Name]*sighting
	// unsettled is true if the last pass has left a controller without a holder that renews its lease.
	unsettled bool
	migrated  bool
}

// Hooks are an add-on's share of running the control plane. Either may be nil.
type Hooks struct {
	// Migrate brings stored objects up to this release. It succeeds before the API server starts, and is repeated until done.
	Migrate func(context.Context, []wire.Member) (done bool, err error)
	// Leading is called again and again: with the configuration while the node leads and its API server is ready, and else with nil.
	Leading func(context.Context, *component.ControlPlane)
}

// Run converges, which also renews certificates and follows the node's address.
func (c *Components) Run(ctx context.Context) error {
	c.pace.slow, _, _ = c.paceFile().Load() // Without it, the machine counts as fast.
	c.sightings = map[units.Name]*sighting{}
	for {
		self, selfChanged := c.Self.Watch()
		assignment, assignmentChanged := c.Assignment.Watch()
		contact, contactChanged := c.Contact.Watch()
		etcd, etcdChanged := c.Etcd.Watch()

		var condition health.Condition
		var configChanged <-chan struct{}
		c.config, configChanged = c.Config.Watch()
		keys, keysChanged := c.Keys.Standing().Watch()
		etcdKeys, etcdKeysChanged := c.EtcdKeys.Watch()
		_, serversChanged := c.ReadyServers.Watch()
		c.issueErr, c.unsettled = nil, false
		votes := self.Votes(assignment) && !contact.Removed
		if !votes {
			c.secrets, c.migrated = nil, false // A restore may bring others.
			clear(c.sightings)
			c.started.Set(keys)
		} else if self.Address.IsValid() && etcd.Up() && contact.Admitted && assignment.Keys.IsMetBy(keys) && (etcdKeys == keys || !c.takesTurn(keys)) {
			// Otherwise other parts say why not, and what runs is left running.
			condition = c.converge(ctx, self, assignment, contact, keys)
		}
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The end of ctx is no failure.
		}
		c.publish(ctx, self)
		if !votes {
			// Only now, so that the add-ons stop before their API server.
			condition = units.Condition(c.Units.Stop(ctx, Units...))
		} else if condition.Code == "" {
			condition = units.Condition(c.issueErr)
		}
		if ctx.Err() == nil {
			c.Health.Set(condition)
		}

		c.acted.Set(c.config)
		pause := 10 * time.Second
		if condition.Code != "" || c.unsettled {
			pause = 2 * time.Second
		}
		if !watch.Wait(ctx, pause, selfChanged, assignmentChanged, contactChanged, etcdChanged, configChanged, keysChanged, etcdKeysChanged, serversChanged) {
			return nil
		}
	}
}

// takesTurn reports whether the units have yet to restart for a phase of a rotation.
func (c *Components) takesTurn(keys pki.Standing) bool {
	return c.secrets != nil && keys.Phase != c.secretsOf.Phase && keys.Phase > pki.Held
}

// ActedOn reports whether the units have been told of a configuration.
func (c *Components) ActedOn(want config.Config) bool { return reflect.DeepEqual(c.acted.Get(), want) }

// RunsWith reports whether the units, if the node has any, have been started with these tokens.
func (c *Components) RunsWith(keys pki.Standing) bool { return c.started.Get() == keys }

func (c *Components) publish(ctx context.Context, self wire.Report) {
	var admin kube.Access
	var leading *component.ControlPlane
	if c.secrets != nil && c.plane != nil && self.APIReady {
		c.FoundingToken.Set(c.secrets.FoundingToken)
		if admin = c.plane.Admin(); self.Leads {
			leading = c.plane
		}
	}
	c.Admin.Set(admin)
	for _, hooks := range c.Hooks {
		if hooks.Leading != nil {
			hooks.Leading(ctx, leading)
		}
	}
}

func (c *Components) migrate(ctx context.Context, members []wire.Member) (allDone bool, _ error) {
	allDone = true
	for _, hooks := range c.Hooks {
		if hooks.Migrate != nil {
			done, err := hooks.Migrate(ctx, members)
			if err != nil {
				return false, err
			}
			allDone = allDone && done
		}
	}
	return allDone, nil
}

func (c *Components) converge(ctx context.Context, self wire.Report, assignment wire.Assignment, contact wire.Contact, keys pki.Standing) health.Condition {
	if contact.ClockOffset.Abs() > maxClockSkew && !c.Units.Configured(component.APIServerUnit) {
		return health.Condition{
			Code:   health.ClockSkew,
			Cause:  fmt.Sprintf("the API server is not started, because this clock and the leader's are %s apart", contact.ClockOffset.Abs()),
			Remedy: "The clocks are brought together within seconds. If this lasts, the machines' NTP servers disagree.",
		}
	}
	// An API server that is slow to end would pass for the new one, and the next voter would restart too.
	if c.takesTurn(keys) {
		if err := c.Units.Stop(ctx, Units...); err != nil {
			return units.Condition(err)
		}
	}
	c.followPace(ctx, c.Units.Configured(component.APIServerUnit), self.APIReady)
	specs, err := c.specs(ctx, self, assignment, keys)
	if err == nil && !c.migrated {
		c.migrated, err = c.migrate(ctx, assignment.Members)
	}
	if err != nil {
		return units.Condition(err)
	}
	errs := []error{c.Units.Ensure(ctx, specs[0])}
	for _, spec := range specs[1:] {
		if spec.Name == component.AddonsUnit {
			errs = append(errs, c.Units.Keep(ctx, spec, self.APIReady || c.Units.Configured(spec.Name)))
			continue
		}
		settled, err := c.keepController(ctx, spec, self, assignment)
		errs, c.unsettled = append(errs, err), c.unsettled || !settled
	}
	for _, err := range errs {
		if err != nil {
			return units.Condition(err)
		}
	}
	c.started.Set(keys)
	if !self.APIReady {
		return health.Condition{
			Code:   health.APIServerNotReady,
			Cause:  "this node's API server is not ready",
			Remedy: "It takes a while to start. If this lasts, see `nodeinit logs NODE kube-apiserver`.",
		}
	}
	return health.Condition{}
}

// specs returns the API server first.
func (c *Components) specs(ctx context.Context, self wire.Report, assignment wire.Assignment, keys pki.Standing) ([]units.Spec, error) {
	if c.secrets == nil || c.secretsOf != keys {
		records, err := c.Store.Load(ctx)
		if err != nil {
			return nil, fmt.Errorf("read the cluster's secrets: %w", err)
		}
		secrets, err := records.Cluster.Authorities(c.Keys)
		if err != nil {
			return nil, err
		}
		c.secrets, c.secretsOf = &secrets, keys
	}
	etcdCA, etcdClient, err := c.Keys.EtcdCredentials(c.Key, pki.EtcdLocalName)
	plane := component.ControlPlane{
		Settings:   assignment.Settings,
		Secrets:    *c.secrets,
		Unswept:    assignment.Keys.Unswept,
		OIDC:       c.config.OIDC,
		Address:    self.Address,
		EtcdCA:     etcdCA,
		Etcd:       etcdClient,
		Registries: registry.SettingsOf(c.config),
		Kubernetes: assignment.Kubernetes,
		Slow:       c.pace.slow,
		Issue: func(label string, ca pki.Authority, leaf pki.Leaf) pki.KeyPair {
			pair, err := c.Issue(label, ca, leaf)
			c.issueErr = errors.Join(c.issueErr, err)
			return pair
		},
		ExtraArgs: c.config.ExtraArgs,
	}
	specs := []units.Spec{plane.APIServer(), plane.ControllerManager(), plane.Scheduler(), plane.Addons()}
	c.plane = &plane
	return specs, errors.Join(err, c.issueErr)
}
