package loadbalancer

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/state"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/net/vip"
	"github.com/nodeinit/nodeinit/pkg/internal/rpc"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	period    = 500 * time.Millisecond
	probeWait = 200 * time.Millisecond
	// announceFor covers a last holder that answers until its address lapses.
	announceFor = 3 * time.Second
	// rivalPeriod is how long two may hold one address, as after a partition.
	rivalPeriod = 3 * time.Second
	// strangerAfter outlasts a machine of ours that the leader does not hear.
	strangerAfter = 15 * time.Second
)

// Announcer is a node's part: it holds the addresses for which it is in line and nobody else answers.
type Announcer struct {
	Client     *rpc.Client
	Link       watch.View[network.Link]
	Self       watch.View[wire.Report]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	// InLine gets the addresses that the node may hold, before it takes one.
	InLine *watch.Value[[]netip.Addr]
	Health *health.Reporter

	orders watch.Value[wire.Announcements]
	// troubles has one entry for each address that cannot be held. mu guards it.
	mu       sync.Mutex
	troubles map[netip.Addr]health.Condition
}

// Run works while the cluster has addresses to give.
func (a *Announcer) Run(ctx context.Context) error {
	a.troubles = map[netip.Addr]health.Condition{}
	wanted := func(assignment wire.Assignment) bool {
		return assignment.Settings.GivesAddresses() && assignment.Settings.Has(cluster.LoadBalancer)
	}
	return watch.While(ctx, a.Assignment, wanted, func(ctx context.Context) error {
		defer a.InLine.Set(nil)
		var tasks sync.WaitGroup
		defer tasks.Wait()
		tasks.Go(func() { a.followLeader(ctx) })
		stops := map[netip.Addr]context.CancelFunc{}
		for {
			orders, changed := a.orders.Watch()
			var addresses []netip.Addr
			for _, order := range orders.Addresses {
				addresses = append(addresses, order.Address)
			}
			a.InLine.Set(addresses)
			for address, stop := range stops {
				if rankIn(orders, address) < 0 {
					stop()
					delete(stops, address)
				}
			}
			for _, order := range orders.Addresses {
				if stops[order.Address] == nil {
					inLine, stop := context.WithCancel(ctx)
					stops[order.Address] = stop
					tasks.Go(func() { a.standInLine(inLine, order.Address) })
				}
			}
			if !watch.Wait(ctx, time.Hour, changed) {
				return nil
			}
		}
	})
}

// rankIn is negative if the node is not in line.
func rankIn(orders wire.Announcements, address netip.Addr) int {
	if i := slices.IndexFunc(orders.Addresses, func(o wire.Announcement) bool { return o.Address == address }); i >= 0 {
		return orders.Addresses[i].Rank
	}
	return -1
}

// followLeader keeps the last orders for the length of the boot, as the kernel keeps kube-proxy's rules.
func (a *Announcer) followLeader(ctx context.Context) {
	file := state.File[wire.Announcements]{Path: filepath.Join(units.RunDir, "announcements.json"), Format: 1}
	kept, found, _ := file.Load() // Without it, the leader is asked.
	a.orders.Set(kept)
	if !found {
		_, _ = a.Self.Await(ctx, func(r wire.Report) bool { return r.Ready }) // The loop ends with ctx too.
	}
	defer a.orders.Set(wire.Announcements{})
	whom := func(c wire.Contact) wire.Contact { return wire.Contact{Leader: c.Leader, Removed: c.Removed} }
	_ = watch.Each(ctx, a.Contact, whom, func(ctx context.Context, contact wire.Contact) error {
		if contact.Removed {
			a.orders.Set(wire.Announcements{})
			return nil
		}
		for have := ""; ctx.Err() == nil; {
			asking, cancel := context.WithTimeout(ctx, 2*AnswerHold)
			answer, err := rpc.Trusted(rpc.Get[wire.Versioned[wire.Announcements]](asking, a.Client, contact.Leader.String(), wire.RouteAnnouncements+"?have="+have))
			cancel()
			if err != nil {
				watch.Wait(ctx, time.Second)
				continue
			}
			have = answer.Digest
			a.orders.Set(answer.Value)
			if err := file.Save(answer.Value); err != nil {
				slog.Warn("cannot keep the addresses of Services", "error", err)
			}
		}
		return nil
	})
}

// standInLine takes the address after silence that grows with the node's rank, so that those in line rarely collide.
func (a *Announcer) standInLine(ctx context.Context, ip netip.Addr) {
	defer a.note(ip, health.Condition{})
	for silences, oursAt := 0, time.Now(); ctx.Err() == nil; {
		orders, link := a.orders.Get(), a.Link.Get()
		address, rank := vip.Address{IP: ip, LinkIndex: link.Index}, rankIn(orders, ip)
		if rank < 0 || rank >= standbys || !link.CanFloat(ip) {
			watch.Wait(ctx, period)
			continue
		}
		answers, err := address.Probe(ctx, probeWait)
		if silences++; err != nil || len(answers) > 0 {
			silences = 0
		}
		if silences > 1+2*rank {
			a.note(ip, health.Condition{})
			a.hold(ctx, address)
			silences, oursAt = 0, time.Now()
		}
		if i := slices.IndexFunc(answers, func(mac net.HardwareAddr) bool { return !slices.Contains(orders.MACs, mac.String()) }); i < 0 {
			oursAt = time.Now()
			a.note(ip, health.Condition{})
		} else if time.Since(oursAt) > strangerAfter && rank == 0 {
			a.note(ip, health.Condition{
				Code:   health.AddressInUse,
				Cause:  fmt.Sprintf("%s belongs to a Service, but a machine outside this cluster answers for it, with the MAC %s", ip, answers[i]),
				Remedy: "Give that machine another address, and keep loadBalancer.addresses out of what DHCP hands out.",
			})
		}
		if silences == 0 {
			watch.Wait(ctx, period*time.Duration(1+rank))
		}
	}
}

// hold ends when the node leaves the line or loses its link, or meets a stranger, or another holder with a lower MAC.
func (a *Announcer) hold(ctx context.Context, address vip.Address) {
	slog.Info("holding the address of a Service", "address", address.IP)
	defer func() {
		slog.Info("giving up the address of a Service", "address", address.IP, "error", address.Drop())
	}()
	for contestedAt, probedAt := time.Now(), time.Now(); ; {
		link := a.Link.Get()
		if link.Index != address.LinkIndex || address.Renew() != nil {
			return
		}
		if time.Since(contestedAt) < announceFor {
			_ = address.Announce() // It is repeated.
		}
		if time.Since(probedAt) > rivalPeriod {
			probedAt = time.Now()
			_ = address.Announce()                     // A rival that has yielded unseen may have left its MAC in caches.
			rivals, _ := address.Probe(ctx, probeWait) // It is repeated.
			for _, rival := range rivals {
				if contestedAt = probedAt; rival.String() < link.MAC || !slices.Contains(a.orders.Get().MACs, rival.String()) {
					return
				}
			}
		}
		if !watch.Wait(ctx, period) {
			return
		}
	}
}

// note shows the trouble of the lowest address.
func (a *Announcer) note(ip netip.Addr, trouble health.Condition) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.troubles[ip] = trouble; trouble.Code == "" {
		delete(a.troubles, ip)
	}
	var first netip.Addr
	for address := range a.troubles {
		if !first.IsValid() || address.Less(first) {
			first = address
		}
	}
	a.Health.Set(a.troubles[first])
}
