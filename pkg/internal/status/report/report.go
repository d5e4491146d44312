// Package report assembles what a node says about itself.
package report

import (
	"net/netip"
	"slices"
	"sync"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/base/watch"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/join/founding"
	"github.com/nodeinit/nodeinit/pkg/internal/net/network"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// Machine is what holds for a whole run of the daemon, but for the role and the zone.
type Machine struct {
	ID cluster.NodeID
	// Hostname is the name that the seed asks for, and Name the one to go by until a leader gives one.
	Hostname, Name      string
	Arch, Version, Boot string
	Hardware            cluster.Hardware
	Fitness             cluster.Fitness
	InitialNodes        int
}

// facts each have one owner in the daemon.
type facts struct {
	machine      Machine
	link         network.Link
	conditions   []health.Condition
	readyServers []netip.AddrPort
	founding     founding.Record
	assignment   wire.Assignment
	member       wire.LocalMember
	slots        cluster.Slots
	volumes      []string
	witness      cluster.Witness
	config       wire.ConfigStatus
	keys         wire.KeyStatus
	issuer       pki.TokenID

	moved, leads, onVIPLAN, holdsVIP, ready, clockSynced bool
}

// assemble is the only place where a node's own report is made.
func assemble(f facts) wire.Report {
	m, address := f.machine, f.link.Address.Addr()
	r := wire.Report{
		ID: m.ID, Hostname: m.Hostname, Name: m.Name, Arch: m.Arch, Version: m.Version, Boot: m.Boot,
		Hardware: m.Hardware, Fitness: m.Fitness, InitialNodes: m.InitialNodes, Config: f.config, Keys: f.keys, Issuer: f.issuer,
		Address: address, MAC: f.link.MAC, LAN: f.link.LAN(), Conditions: f.conditions,
		Founding: f.founding, LocalMember: f.member, Slots: f.slots, Volumes: f.volumes, Witness: f.witness,
		Moved: f.moved, Leads: f.leads, OnVIPLAN: f.onVIPLAN, HoldsVIP: f.holdsVIP, Ready: f.ready, ClockSynced: f.clockSynced,
		APIReady: slices.Contains(f.readyServers, netip.AddrPortFrom(address, cluster.APIServerPort)),
	}
	// A disk that may be a copy does not run its etcd.
	r.LocalMember.Broken = f.member.PeerName != "" && (f.member.Broken || f.moved)
	if a := f.assignment; a.ClusterID != "" {
		r.ClusterID, r.ClusterEpoch, r.Name = a.ClusterID, a.ClusterEpoch, a.Name
		for _, member := range a.Members {
			if member.Address.IsValid() {
				r.Contacts = append(r.Contacts, member.Address)
			}
		}
	}
	return r
}

// Assembler keeps a node's report. The wiring hands each setter to the one part that owns that fact, and
// Report to all. A setter returns once the report shows the fact. The zero Assembler is ready for use.
type Assembler struct {
	mu     sync.Mutex
	facts  facts
	report watch.Value[wire.Report]
}

// Report returns the result.
func (a *Assembler) Report() watch.View[wire.Report] { return &a.report }

func (a *Assembler) update(edit func(*facts)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	edit(&a.facts)
	a.report.Set(assemble(a.facts))
}

// SetName names a machine that has read its seed, but has no identity yet.
func (a *Assembler) SetName(name string) { a.update(func(f *facts) { f.machine.Name = name }) }

// SetFounding takes the node's pledge, once that is stored.
func (a *Assembler) SetFounding(record founding.Record) {
	a.update(func(f *facts) { f.founding = record })
}

// SetAssignment takes the leader's latest answer.
func (a *Assembler) SetAssignment(assignment wire.Assignment) {
	a.update(func(f *facts) { f.assignment = assignment })
}

// SetLocalMember takes the state of the node's member of etcd.
func (a *Assembler) SetLocalMember(member wire.LocalMember) {
	a.update(func(f *facts) { f.member = member })
}

// UpdateSlots edits what the disk's slots and uploads hold.
func (a *Assembler) UpdateSlots(edit func(*cluster.Slots)) {
	a.update(func(f *facts) { edit(&f.slots) })
}

// SetVolumes takes the beginnings of the names of the local volumes' folders.
func (a *Assembler) SetVolumes(marks []string) { a.update(func(f *facts) { f.volumes = marks }) }

// SetWitness takes what the node can testify of the only voter's disk.
func (a *Assembler) SetWitness(witness cluster.Witness) {
	a.update(func(f *facts) { f.witness = witness })
}

// SetMoved says whether the disk may be a copy.
func (a *Assembler) SetMoved(moved bool) { a.update(func(f *facts) { f.moved = moved }) }

// SetLeads says whether the node takes check-ins.
func (a *Assembler) SetLeads(leads bool) { a.update(func(f *facts) { f.leads = leads }) }

// SetVIP says whether the node could hold the VIP, and whether it does.
func (a *Assembler) SetVIP(onLAN, holds bool) {
	a.update(func(f *facts) { f.onVIPLAN, f.holdsVIP = onLAN, holds })
}

// SetReady says whether the node runs pods.
func (a *Assembler) SetReady(ready bool) { a.update(func(f *facts) { f.ready = ready }) }

// SetClockSynced says whether NTP has the clock in hand.
func (a *Assembler) SetClockSynced(synced bool) { a.update(func(f *facts) { f.clockSynced = synced }) }

// SetConfig says how the node stands with its configuration.
func (a *Assembler) SetConfig(status wire.ConfigStatus) {
	a.update(func(f *facts) { f.config = status })
}

// SetPlace takes the role and the zone of a new configuration.
func (a *Assembler) SetPlace(role cluster.Role, zone string) {
	a.update(func(f *facts) { f.machine.Fitness.Role, f.machine.Fitness.Zone = role, zone })
}

// SetKeys takes how the node stands with the cluster's tokens.
func (a *Assembler) SetKeys(keys wire.KeyStatus) { a.update(func(f *facts) { f.keys = keys }) }

// SetIssuer takes that of the node's certificates for Kubernetes.
func (a *Assembler) SetIssuer(issuer pki.TokenID) { a.update(func(f *facts) { f.issuer = issuer }) }
