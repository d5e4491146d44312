// Package worker makes a member of the cluster a Kubernetes node. Control-plane nodes run it too.
package worker

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/images/registry"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/host"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/net/apiproxy"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Units are the units that carry the node's identity.
var Units = []units.Name{component.FlannelUnit, component.KubeProxyUnit, component.KubeletUnit, component.CacheUnit}

// UnitManager is systemd.
type UnitManager interface {
	Ensure(ctx context.Context, spec units.Spec) error
	Keep(ctx context.Context, spec units.Spec, wanted bool) error
	Stop(ctx context.Context, names ...units.Name) error
	Configured(name units.Name) bool
	Reboot(ctx context.Context) error
}

// Limiter says what the kubelet is to keep from pods.
type Limiter interface {
	Limits(ctx context.Context, n component.Node, voter bool) (component.Limits, error)
}

// Worker runs containerd, the kubelet, kube-proxy and flannel.
type Worker struct {
	// Dir is the node's folder on the data partition.
	Dir       string
	Config    watch.View[config.Config]
	Abilities host.Abilities
	Slowness  cluster.Slowness
	Client    *rpc.Client
	Units     UnitManager
	Limiter   Limiter
	Probes    Probes
	// AddonUnits carry the node's identity too.
	AddonUnits []units.Name
	Link       watch.View[network.Link]
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	Imported   watch.View[bool]
	Holdings   watch.View[platform.Holdings]
	// DataChecked is true once no pod could start on stale data.
	DataChecked watch.View[bool]
	// Target is what the balancer is told, and ReadyServers what it finds.
	Target       *watch.Value[apiproxy.Target]
	ReadyServers watch.View[[]netip.AddrPort]
	// Node is set once the node has its place in Kubernetes.
	Node      *watch.Value[component.Node]
	Health    *health.Reporter
	SetReady  func(bool)
	SetIssuer func(pki.TokenID)

	credentials credentials
	acted       watch.Value[config.Config]
	// missingSince is when the kubelet was started, until its Node has been seen.
	missingSince time.Time
	startedAt    time.Time
}

type view struct {
	config     config.Config
	self       wire.Report
	link       network.Link
	assignment wire.Assignment
	contact    wire.Contact
	// lastLeader outlasts the contact.
	lastLeader netip.Addr
	imported   bool
	servers    []netip.AddrPort
}

// Run converges, which also renews certificates and follows the node's address.
func (w *Worker) Run(ctx context.Context) error {
	w.credentials, _, _ = credentialsFile(w.Dir).Load() // Unreadable ones are replaced.
	unreadySince := time.Now()
	w.missingSince, w.startedAt = unreadySince, unreadySince
	var v view
	for {
		var changes [9]<-chan struct{}
		v.self, changes[0] = w.Self.Watch()
		v.link, changes[1] = w.Link.Watch()
		v.contact, changes[2] = w.Contact.Watch()
		v.assignment, changes[3] = w.Assignment.Watch()
		v.imported, changes[4] = w.Imported.Watch()
		v.servers, changes[5] = w.ReadyServers.Watch()
		_, changes[6] = w.Holdings.Watch()
		_, changes[7] = w.DataChecked.Watch()
		v.config, changes[8] = w.Config.Watch()
		v.lastLeader = cmp.Or(v.contact.Leader, v.lastLeader)

		ready, condition := w.converge(ctx, v)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The end of ctx is no failure.
		}
		w.Health.Set(condition)
		w.SetReady(ready)
		w.SetIssuer(w.credentials.Grant.Issuer)
		w.acted.Set(v.config)

		// A boot is watched closely, and a lasting fault less so.
		pause := min(200*time.Millisecond+time.Since(unreadySince)/50, 5*time.Second)
		if ready {
			unreadySince, pause = time.Now(), 10*time.Second
		}
		if !watch.Wait(ctx, w.Slowness.Stretch(pause), changes[:]...) {
			return nil
		}
	}
}

// ActedOn reports whether the units have been told of a configuration.
func (w *Worker) ActedOn(c config.Config) bool { return reflect.DeepEqual(w.acted.Get(), c) }

// converge returns no condition where another part of the daemon says what it waits for.
func (w *Worker) converge(ctx context.Context, v view) (ready bool, _ health.Condition) {
	containerd, err := component.Containerd(w.Abilities.LowerOOMScore, registry.SettingsOf(v.config))
	if err == nil {
		err = w.Units.Ensure(ctx, containerd)
	}
	if err != nil {
		return false, units.Condition(err)
	}
	if v.contact.Removed {
		w.Node.Set(component.Node{})
		// The kubelet goes before the add-ons, or it would start a pod again whose volume they have closed.
		return false, units.Condition(cmp.Or(w.Units.Stop(ctx, slices.Concat(Units, w.AddonUnits)...), w.dropCache(ctx)))
	}
	if v.assignment.EndBoot != "" && v.assignment.EndBoot == v.self.Boot {
		return v.self.Ready, health.Condition{} // It is going down, perhaps for a new name, which this boot must not take.
	}
	address := v.link.Address.Addr()
	if v.self.IsEdge() {
		address = v.assignment.EdgeAddress
	}
	if v.assignment.ClusterID == "" || v.self.Moved || !address.IsValid() {
		return false, health.Condition{}
	}
	if err := v.assignment.Settings.CheckRanges([]netip.Prefix{v.link.Address}); err != nil {
		return false, health.Condition{
			Code:   health.RangeOverlap,
			Cause:  "cannot run pods: the cluster's " + err.Error(),
			Remedy: "A cluster's ranges cannot change. Move this machine to another network.",
		}
	}

	err = w.renewCredentials(ctx, v.assignment, address, v.contact)
	w.Target.Set(balancerTarget(v, v.config, w.credentials.Grant.ClusterCA))
	switch {
	case w.goesOnAlone(v):
	case errors.Is(err, errNoLeader):
		return false, health.Condition{}
	case err != nil:
		return false, health.Condition{Code: health.JoinFailed, Cause: err.Error(), Remedy: "It is tried again."}
	case len(v.servers) == 0:
		return false, health.Condition{
			Code:   health.APIUnreachable,
			Cause:  "no API server is ready",
			Remedy: "They take a while to start. If this lasts, see the conditions of the control-plane nodes.",
		}
	case !v.imported || !v.contact.Admitted:
		return false, health.Condition{}
	case v.assignment.Hold.Code != "" && !w.Units.Configured(component.KubeletUnit):
		return false, v.assignment.Hold
	case !w.DataChecked.Get() && !w.Units.Configured(component.KubeletUnit):
		return false, notReady("the leader has not confirmed yet that this disk has its latest volumes")
	}
	n := component.Node{
		ID: v.self.ID, Name: v.assignment.Name, Link: v.link.Name, Address: address,
		Seed: v.config, Settings: v.assignment.Settings, Grant: w.credentials.Grant, Key: w.credentials.Key,
		CgroupV1: w.Abilities.CgroupV1, CanLowerOOMScore: w.Abilities.LowerOOMScore, Slowness: w.Slowness,
	}
	if v.self.IsEdge() {
		return w.runEdge(ctx, n)
	}
	if err := w.dropCache(ctx); err != nil {
		return false, units.Condition(err)
	}
	return w.runNode(ctx, n)
}
