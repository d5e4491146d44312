// Package vipholder keeps the VIP on etcd's leader, and the lead on a voter that can serve the API.
package vipholder

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/etcd/datastore"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/net/vip"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// renewPeriod gives the VIP, whose kernel lifetime is 2 s, three chances.
	renewPeriod = 500 * time.Millisecond
	// A follower looks again after followPeriod, and after doubtPeriod while the leader's daemon does not answer.
	followPeriod = time.Second
	doubtPeriod  = 200 * time.Millisecond

	probeWait       = 150 * time.Millisecond
	announceFor     = 5 * time.Second
	handOverTimeout = time.Second
	lingerFor       = time.Second
	lingerPeriod    = 60 * time.Millisecond
	shortestRest    = 5 * time.Second
	longestRest     = 5 * time.Minute
)

// Store is etcd, whose leadership decides who holds the VIP.
type Store interface {
	ConfirmLead(ctx context.Context, before datastore.Status) error
	HandOver(ctx context.Context, to uint64) error
	HandOverAt(ctx context.Context, leader netip.Addr, to uint64) error
	HangUp(keep func(netip.Addr) bool)
}

// Lease is an address that the kernel keeps for vip.Lifetime after each Renew.
type Lease interface {
	Probe(ctx context.Context, wait time.Duration) ([]net.HardwareAddr, error)
	Renew() error
	Announce() error
	Drop() error
}

// VIPController keeps the VIP and etcd's leadership together, on a node that can serve them.
type VIPController struct {
	Store        Store
	LeaseOn      func(vip.Address) Lease
	Link         watch.View[network.Link]
	Self         watch.View[wire.Report]
	Assignment   watch.View[wire.Assignment]
	Surroundings watch.View[wire.Surroundings]
	Etcd         watch.View[datastore.Status]
	Health       *health.Reporter
	SetVIP       func(onLAN, holds bool)

	held                vip.Address
	acquired, renewedAt time.Time
	tookOverAt          time.Time
	rest                time.Duration
	// mustProbe is true from when the VIP was taken without a probe until one has found no stranger.
	mustProbe bool
}

// Run hands over before it returns, so that a planned stop leaves no gap.
func (h *VIPController) Run(ctx context.Context) error {
	var leader uint64
	var started time.Time
	began := time.Now()
	for {
		etcd, etcdChanged := h.Etcd.Watch()
		around, aroundChanged := h.Surroundings.Watch()
		link, assignment := h.Link.Get(), h.Assignment.Get()
		address := vip.Address{IP: assignment.Settings.VIP, LinkIndex: link.Index}
		h.SetVIP(link.CanFloat(address.IP), h.held.IP.IsValid() && time.Since(h.renewedAt) < vip.Lifetime)
		view := holdView{time.Now(), started, etcd, h.Self.Get(), assignment, around, time.Since(began)}
		if _, unseen := unseenLeader(view); !unseen || etcd.Leader != leader {
			leader, started = etcd.Leader, view.now
			view.started = started
		}
		h.Health.Set(h.apply(ctx, planHold(view), view, address))

		pause := time.Minute
		if etcd.Up() {
			pause = renewPeriod
			if etcd.Leads() {
				aroundChanged = nil
			} else if leader, _ := view.around.Holder(leaderOf(view)); leader.Full && leader.Live() {
				pause = followPeriod
			} else {
				pause = doubtPeriod
			}
		}
		if !watch.Wait(ctx, pause, etcdChanged, aroundChanged) {
			if to, found := view.around.Successor(view.assignment); found && etcd.Leads() {
				h.handOver(context.WithoutCancel(ctx), to)
			}
			return nil
		}
	}
}

func (h *VIPController) apply(ctx context.Context, step holdStep, view holdView, address vip.Address) health.Condition {
	if step.action == hold {
		return h.hold(ctx, view, address)
	}
	defer h.drop()
	switch step.action {
	case handOver:
		h.handOver(ctx, step.member)
	case standBy:
		if view.etcd.Leader != 0 && !view.etcd.Leads() {
			h.linger(ctx)
		}
	case takeOver:
		h.drop()
		if view.now.Sub(h.tookOverAt) < h.rest {
			break
		}
		ctx, cancel := context.WithTimeout(ctx, renewPeriod)
		defer cancel()
		if h.Store.HandOverAt(ctx, step.member.Address, view.etcd.Member) == nil {
			// If the leader is well and only this node cannot hear it, it may be handed back. Wait longer each time.
			if h.rest = min(max(2*h.rest, shortestRest), longestRest); view.now.Sub(h.tookOverAt) > 2*h.rest {
				h.rest = shortestRest
			}
			h.tookOverAt = view.now
			slog.Info("took the lead from a node whose daemon does not answer", "from", step.member.Name)
		}
		h.Store.HangUp(func(a netip.Addr) bool { return a != step.member.Address })
	case cannotHold:
		if address.IP.Is6() {
			return health.Condition{
				Code:   health.VIPUnusable,
				Cause:  fmt.Sprintf("the VIP %s is in none of this machine's networks %v", address.IP, h.Link.Get().LAN()),
				Remedy: "Check that the router advertises its IPv6 prefix, and on a machine with several links that subnet chooses that one. If the prefix has changed, set another vip in the seed and run `nodeinit apply`.",
			}
		}
		return health.Condition{
			Code:   health.VIPUnusable,
			Cause:  fmt.Sprintf("the VIP %s is not a free address of this machine's LAN (%s)", address.IP, h.Link.Get().Address),
			Remedy: "Set vip in the seed to an address of the LAN that DHCP does not hand out, and run `nodeinit apply`.",
		}
	case hold:
	}
	return health.Condition{}
}

func (h *VIPController) hold(ctx context.Context, view holdView, address vip.Address) health.Condition {
	lease := h.LeaseOn(address)
	fresh := h.held != address || time.Since(h.renewedAt) > vip.Lifetime
	if fresh {
		h.drop()
	}
	// In a failover the probe comes afterwards, since the address has been ours until now.
	if fresh && !h.mustProbe && isInherited(view) {
		h.mustProbe = true
	} else if fresh || h.mustProbe {
		answers, err := lease.Probe(ctx, probeWait)
		if err != nil {
			return cannotSet(address, err)
		}
		if mac, found := stranger(answers, view); found {
			h.drop()
			return health.Condition{
				Code:   health.VIPInUse,
				Cause:  fmt.Sprintf("the VIP %s is in use by a machine outside this cluster, with the MAC %s", address.IP, mac),
				Remedy: "Give that machine another address, or set another vip in the seed and run `nodeinit apply`.",
			}
		}
		h.mustProbe = false
	}

	confirming, cancel := context.WithTimeout(ctx, vip.Lifetime-renewPeriod)
	defer cancel()
	// A single member has nobody to lose the lead to, however slow its disk is.
	if len(view.assignment.Members) > 1 && h.Store.ConfirmLead(confirming, view.etcd) != nil {
		return health.Condition{} // Unless the next try succeeds, the kernel lets the address go.
	}
	if err := lease.Renew(); err != nil {
		return cannotSet(address, err)
	}
	h.held, h.renewedAt = address, time.Now()
	if fresh {
		h.acquired = h.renewedAt
		slog.Info("holding the VIP", "address", address.IP)
		h.SetVIP(view.self.OnVIPLAN, true)
	}
	// The last holder may answer ARP until its address lapses, so once is not enough.
	if time.Since(h.acquired) < announceFor {
		if err := lease.Announce(); err != nil {
			return cannotSet(address, err)
		}
	}
	return health.Condition{}
}

func (h *VIPController) drop() {
	if !h.held.IP.IsValid() {
		return
	}
	slog.Info("giving up the VIP", "address", h.held.IP)
	_ = h.LeaseOn(h.held).Drop() // It lapses by itself.
	h.held = vip.Address{}
	h.SetVIP(h.Self.Get().OnVIPLAN, false)
}

func (h *VIPController) handOver(ctx context.Context, to wire.Member) {
	defer h.drop()
	asking, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	err := h.Store.HandOver(asking, to.ID)
	slog.Info("handing over the lead", "to", to.Name, "error", err)
	if err == nil {
		h.linger(ctx)
	}
}

// linger leaves the VIP here until the next leader answers for it. It renews nothing,
// so the address lapses no later than that of a holder that has died.
func (h *VIPController) linger(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lingerFor)
	defer cancel()
	for h.held.IP.IsValid() {
		if others, err := h.LeaseOn(h.held).Probe(ctx, lingerPeriod); err != nil || len(others) > 0 {
			return
		}
	}
}

// stranger returns an answer to the probe that is not from one of the cluster's own machines.
func stranger(answers []net.HardwareAddr, view holdView) (net.HardwareAddr, bool) {
	for _, mac := range answers {
		ours := slices.ContainsFunc(view.around.Statuses, func(s wire.PeerStatus) bool {
			return s.Full && s.ClusterID == view.self.ClusterID && s.MAC == mac.String()
		})
		if !ours && !slices.Contains(view.self.Hardware.MACs, mac.String()) {
			return mac, true
		}
	}
	return nil, false
}

func cannotSet(address vip.Address, err error) health.Condition {
	return health.Condition{
		Code:   health.VIPUnusable,
		Cause:  fmt.Sprintf("cannot take the VIP %s: %v", address.IP, err),
		Remedy: "It is tried again. If this lasts, check this machine's network link.",
	}
}
