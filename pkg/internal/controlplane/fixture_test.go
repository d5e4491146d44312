package controlplane

import (
	"net/netip"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
)

var now = time.Unix(1_000_000, 0)

// ip returns the address of the machine that a letter names. The letter is also its member ID.
func ip(name string) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, name[0]}) }

type trait func(*peer.Sighting)

// machine is a live voter that can serve the VIP, but for its traits.
func machine(name string, traits ...trait) peer.Sighting {
	s := peer.Sighting{Full: true, Report: peer.Report{
		ID: cluster.NodeID(name), Name: name, Address: ip(name), ClusterID: "one", APIReady: true, OnVIPLAN: true,
		Seat: peer.Seat{PeerName: "seat-" + name, HoldsData: true},
	}}
	for _, change := range traits {
		change(&s)
	}
	return s
}

func unready(s *peer.Sighting)     { s.APIReady = false }
func offLAN(s *peer.Sighting)      { s.OnVIPLAN = false }
func workerToken(s *peer.Sighting) { s.Full = false }
func moved(s *peer.Sighting)       { s.Moved = true }
func broken(s *peer.Sighting)      { s.Seat.Broken = true }
func empty(s *peer.Sighting)       { s.Seat.HoldsData = false }
func seatless(s *peer.Sighting)    { s.Seat = peer.Seat{} }

func at(name string) trait { return func(s *peer.Sighting) { s.Address = ip(name) } }

func silentFor(d time.Duration) trait { return func(s *peer.Sighting) { s.LostAt = now.Add(-d) } }

func seeing(machines ...peer.Sighting) peer.Surroundings {
	return peer.Surroundings{Sightings: machines}
}

func voter(name string) peer.Member {
	return peer.Member{ID: uint64(name[0]), Node: cluster.NodeID(name), Name: name, PeerName: "seat-" + name, Address: ip(name), Started: true}
}

func learner(name string, started bool) peer.Member {
	m := voter(name)
	m.Learner, m.Started = true, started
	return m
}

func assigned(members ...peer.Member) peer.Assignment {
	return peer.Assignment{ClusterID: "one", Settings: cluster.Settings{VIP: ip("V")}, Members: members}
}
