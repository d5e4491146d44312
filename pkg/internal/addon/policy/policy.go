// Package policy runs kube-network-policies on a node for as long as the cluster has a NetworkPolicy.
package policy

import (
	"context"
	"errors"
	"os/exec"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/health"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/units"
	"github.com/nodeinit/nodeinit/pkg/internal/watch"
)

const (
	checkPeriod = 10 * time.Second
	rulesWithin = time.Minute
	table       = "table inet kube-network-policies"
)

// Demand says whether the cluster has policies.
type Demand int

// The demands.
const (
	Unknown Demand = iota
	None
	Some
)

// DemandOf takes what Follow has found.
func DemandOf(policies []struct{}) Demand {
	switch {
	case policies == nil:
		return Unknown
	case len(policies) == 0:
		return None
	}
	return Some
}

// Follow keeps one item for each policy, until ctx ends.
func Follow(ctx context.Context, client *kube.Client, into *watch.Value[[]struct{}]) error {
	return (&kube.Mirror[metav1.PartialObjectMetadata, struct{}]{
		Client: client, Resource: schema.GroupVersionResource{Group: "networking.k8s.io", Version: "v1", Resource: "networkpolicies"},
		Keep: func(metav1.PartialObjectMetadata) struct{} { return struct{}{} }, Into: into,
	}).Run(ctx)
}

// Enforcer is a node's part.
type Enforcer struct {
	Node   *watch.Value[kube.Node]
	Units  *units.Manager
	Health *health.Reporter

	kernelQueues bool
	// soundAt is when the unit was last started, or seen with its rules.
	soundAt time.Time
}

// Run leaves the unit as it is while the API cannot be asked, and when the daemon ends.
func (e *Enforcer) Run(ctx context.Context) error {
	e.soundAt = time.Now()
	identity := func(n kube.Node) string { return string(n.Grant.KubeProxy) }
	return watch.Each(ctx, e.Node, identity, func(ctx context.Context, _ string) error {
		defer e.Health.Clear()
		client, err := kube.NewClient(e.Node.Get().NetworkAccess().Kubeconfig("local"))
		if err != nil {
			e.Health.Set(unenforced(err))
			watch.Wait(ctx, 24*time.Hour)
			return nil
		}
		var policies watch.Value[[]struct{}]
		var following sync.WaitGroup
		defer following.Wait()
		following.Go(func() { _ = Follow(ctx, client, &policies) }) // It only ends with ctx.
		for {
			node, nodeChanged := e.Node.Watch()
			found, policiesChanged := policies.Watch()
			if demand := DemandOf(found); demand != Unknown && node.Name != "" {
				e.Health.Set(e.converge(ctx, node, demand == Some && node.Settings.Has(cluster.NetworkPolicy)))
			}
			if !watch.Wait(ctx, checkPeriod, nodeChanged, policiesChanged) {
				return nil
			}
		}
	})
}

func (e *Enforcer) converge(ctx context.Context, node kube.Node, wanted bool) health.Condition {
	if wanted && !e.kernelQueues {
		// kube-network-policies would run on without its rules, and let everything pass.
		if e.kernelQueues = nft(ctx, "--check", "add table inet probe; add chain inet probe probe; add rule inet probe probe queue") == nil; !e.kernelQueues {
			return health.Condition{
				Code:   health.PolicyNotEnforced,
				Cause:  "NetworkPolicy is not enforced on this node: its kernel has no nftables queue",
				Remedy: "A container has its host's kernel: run `modprobe nft_queue` there, or use a VM.",
			}
		}
	}
	ran := e.Units.Configured(kube.PolicyUnit)
	err := e.Units.Keep(ctx, node.Policies(), wanted)
	switch {
	case err != nil:
	case !wanted && ran:
		// After a crash its rules would stay, and drop what nobody judges.
		err = nft(ctx, "add "+table+"; delete "+table)
	case wanted && (!ran || nft(ctx, "list "+table) == nil):
		e.soundAt = time.Now()
	case wanted && time.Since(e.soundAt) > node.Slowness.Stretch(rulesWithin):
		err = errors.New("kube-network-policies runs, but has set no rules")
	}
	return unenforced(err)
}

func nft(ctx context.Context, args ...string) error {
	return exec.CommandContext(ctx, "nft", args...).Run()
}

func unenforced(err error) health.Condition {
	if err == nil {
		return health.Condition{}
	}
	return health.Condition{
		Code:   health.PolicyNotEnforced,
		Cause:  "NetworkPolicy may not be enforced on this node: " + err.Error(),
		Remedy: "It is tried again. If this lasts, see `nodeinit logs NODE kube-network-policies`.",
	}
}
