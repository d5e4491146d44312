package peers

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/net/discovery"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

type targetView struct {
	self       wire.Report
	assignment wire.Assignment
	inTouch    bool
	hints      []discovery.Hint
	bootstrap  []netip.Addr
	around     wire.Surroundings
	// rumourAge is how long discovery has named a voter, if it names one.
	rumourAge time.Duration
}

// rumourPatience is how long a crowd tries only the voters. It has an end, since discovery is not trusted.
const rumourPatience = time.Minute

// votersFirst keeps newcomers from all dialling each other, which would drown their calls to the cluster.
func (v targetView) votersFirst() bool {
	return discovery.IsCrowdWithVoter(v.hints) && v.rumourAge < rumourPatience
}

// chooseTargets keeps the traffic in proportion to the cluster: only blank
// machines all follow each other, and a worker in touch with the leader follows nobody.
func chooseTargets(v targetView) []netip.Addr {
	_, assigned := v.assignment.MemberOn(v.self.ID)
	if v.inTouch && !assigned && !v.self.Moved {
		return nil
	}
	var targets []netip.Addr
	for _, member := range v.assignment.Members {
		targets = append(targets, member.Address)
	}
	clusterSeen := v.self.ClusterID != ""
	if !v.inTouch {
		targets = append(targets, v.bootstrap...)
		// A crowd lets go of those that it dialled before it heard of a voter.
		crowded := discovery.IsCrowdWithVoter(v.hints)
		for _, seen := range v.around.Trusted() {
			// Without gossip, a bootstrap address may be the only way to learn where the leader is.
			targets = append(targets, seen.Contacts...)
			if !crowded || seen.Leads {
				targets = append(targets, seen.Address)
			}
			clusterSeen = clusterSeen || seen.ClusterID != ""
		}
	}
	everybody := !clusterSeen && !v.votersFirst()
	for _, hint := range v.hints {
		_, isMember := v.assignment.MemberOn(hint.ID)
		if everybody || isMember || hint.IsVoter() || hint.ID == v.self.ID {
			targets = append(targets, hint.Address)
		}
	}
	return slices.DeleteFunc(dialable(targets), func(a netip.Addr) bool { return a == v.self.Address })
}

// BootstrapAddresses keeps the addresses at which a node knocks when it knows no better: the
// VIP, the seed's peers and the members that it remembers.
type BootstrapAddresses struct {
	Config     watch.View[config.Config]
	Assignment watch.View[wire.Assignment]
	Contact    watch.View[wire.Contact]
	// Addresses is the result.
	Addresses *watch.Value[[]netip.Addr]
}

// Run resolves the peers' names again and again, more often while the node is lost.
func (d *BootstrapAddresses) Run(ctx context.Context) error {
	for {
		assignment, changed := d.Assignment.Watch()
		contact, contactChanged := d.Contact.Watch()
		seed, configChanged := d.Config.Watch()
		bootstrap := []netip.Addr{seed.VIP, assignment.Settings.VIP}
		for _, member := range assignment.Members {
			bootstrap = append(bootstrap, member.Address)
		}
		var names []string
		for _, host := range seed.Peers {
			if address, err := netip.ParseAddr(host); err == nil {
				bootstrap = append(bootstrap, address)
			} else {
				names = append(names, host)
			}
		}
		d.Addresses.Set(dialable(append(bootstrap, resolve(ctx, names)...)))

		pause := 3 * time.Second
		if contact.Leader.IsValid() {
			pause = 5 * time.Minute
		}
		if !watch.Wait(ctx, pause, changed, contactChanged, configChanged) {
			return nil
		}
	}
}

func resolve(ctx context.Context, names []string) []netip.Addr {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var addresses []netip.Addr
	for _, name := range names {
		found, _ := net.DefaultResolver.LookupNetIP(ctx, "ip4", name) // It is asked again shortly.
		for _, address := range found {
			addresses = append(addresses, address.Unmap())
		}
	}
	return addresses
}

// dialable drops what no node can be, link-local metadata addresses above all.
func dialable(addresses []netip.Addr) []netip.Addr {
	addresses = slices.DeleteFunc(addresses, func(a netip.Addr) bool { return !a.IsGlobalUnicast() || config.IsLinkLocalOrMetadata(a) })
	slices.SortFunc(addresses, netip.Addr.Compare)
	return slices.Compact(addresses)
}
