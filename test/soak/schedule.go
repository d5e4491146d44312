// Package soak puts five nodes through a seeded series of faults while clients
// write through the VIP, and then checks everything that the clients were told.
//
// The soak has the build tag faults. $NODEINIT_SOAK_SEED repeats a schedule,
// though not the cluster's own timing, and $NODEINIT_SOAK_FAULTS sets its length.
package soak

import (
	"math/rand/v2"
	"slices"
	"time"
)

type kind string

const (
	powerOff        kind = "power off"
	newAddress      kind = "new address"
	unplug          kind = "unplug"
	cutOneWay       kind = "one-way cut"
	killDaemon      kind = "kill daemon"
	killEtcd        kind = "kill etcd"
	killAPIServer   kind = "kill API server"
	pauseDaemon     kind = "pause daemon"
	pauseEtcd       kind = "pause etcd"
	pauseAPIServer  kind = "pause API server"
	deleteVIP       kind = "delete VIP"
	deleteRoute     kind = "delete pod route"
	restartNetworkd kind = "restart networkd"
	stallDisk       kind = "stall disk"
	loseVoter       kind = "voter off until replaced"
	reflash         kind = "re-flash"
	corruptEtcd     kind = "corrupt etcd"
	powerCut        kind = "power cut of all"
)

// role is what a victim does in the cluster when its fault begins.
type role string

const (
	leader   role = "leader"
	follower role = "follower"
	spare    role = "spare"
)

var (
	anyNode  = []role{leader, leader, leader, follower, follower, spare}
	anyVoter = []role{leader, leader, follower}
)

type traits struct {
	kind kind
	// share is how many of 100 faults are of this kind. Those that cost a boot are rare.
	share int
	// roles are drawn from evenly.
	roles []role
	// maxHold is zero for a fault that is not held for a set time.
	maxHold time.Duration
	// alone keeps a fault out of overlapping pairs.
	alone bool
	// needsVoters makes a fault wait for three healthy voters: it destroys a
	// disk's data, or lasts until the others have acted.
	needsVoters bool
}

const minHold = time.Second

var kinds = []traits{
	{kind: powerOff, share: 4, roles: anyNode, maxHold: 4 * time.Second},
	{kind: newAddress, share: 3, roles: anyNode, maxHold: 4 * time.Second},
	{kind: unplug, share: 10, roles: anyNode, maxHold: 5 * time.Second},
	{kind: cutOneWay, share: 10, roles: anyNode, maxHold: 5 * time.Second},
	{kind: killDaemon, share: 9, roles: anyNode},
	{kind: killEtcd, share: 8, roles: anyVoter},
	{kind: killAPIServer, share: 4, roles: anyVoter},
	{kind: pauseDaemon, share: 8, roles: anyNode, maxHold: 5 * time.Second},
	{kind: pauseEtcd, share: 8, roles: anyVoter, maxHold: 5 * time.Second},
	{kind: pauseAPIServer, share: 6, roles: anyVoter, maxHold: 12 * time.Second},
	// During another fault there may be no VIP to delete.
	{kind: deleteVIP, share: 6, roles: []role{leader}, alone: true},
	{kind: deleteRoute, share: 5, roles: anyNode},
	{kind: restartNetworkd, share: 5, roles: anyNode},
	{kind: stallDisk, share: 7, roles: anyNode, maxHold: 8 * time.Second},
	{kind: loseVoter, share: 2, roles: anyVoter, alone: true, needsVoters: true},
	{kind: reflash, share: 2, roles: anyVoter, alone: true, needsVoters: true},
	{kind: corruptEtcd, share: 2, roles: anyVoter, alone: true, needsVoters: true},
	{kind: powerCut, share: 1, roles: []role{leader}, alone: true},
}

type fault struct {
	traits
	role role
	// pick chooses among the nodes that have the role.
	pick int
	// inbound is the direction that a one-way cut drops.
	inbound bool
}

// step is one fault, or two on different nodes. The second begins while the first lasts.
type step struct {
	faults []fault
	hold   time.Duration
}

// pairEvery is how many chances to overlap there are for each that is taken.
const pairEvery = 3

// schedule returns count faults, with every kind among them if there is room.
func schedule(seed uint64, count int) []step {
	random := rand.New(rand.NewPCG(seed, 0))
	var steps []step
	chances := 0
	for _, drawn := range deal(random, count) {
		f := fault{traits: drawn, role: drawn.roles[random.IntN(len(drawn.roles))], pick: random.IntN(1 << 16), inbound: random.IntN(2) == 0}
		var hold time.Duration
		if f.maxHold > 0 {
			hold = (minHold + time.Duration(random.Int64N(int64(f.maxHold-minHold)))).Round(100 * time.Millisecond)
		}
		if last := len(steps) - 1; last >= 0 && steps[last].admits(f) {
			if chances++; chances%pairEvery == 1 {
				steps[last] = step{faults: append(steps[last].faults, f), hold: max(steps[last].hold, hold)}
				continue
			}
		}
		steps = append(steps, step{faults: []fault{f}, hold: hold})
	}
	return steps
}

func (s step) admits(f fault) bool {
	return len(s.faults) == 1 && s.hold > 0 && !s.faults[0].alone && !f.alone
}

// deal draws from decks of 100 and not by dice, so that every seed takes about as long.
func deal(random *rand.Rand, count int) []traits {
	shuffled := func(cards []traits) []traits {
		random.Shuffle(len(cards), func(i, j int) { cards[i], cards[j] = cards[j], cards[i] })
		return cards
	}
	var cards []traits
	for len(cards) < count {
		var repeats []traits
		for _, k := range kinds {
			repeats = append(repeats, slices.Repeat([]traits{k}, k.share-1)...)
		}
		cards = slices.Concat(cards, shuffled(slices.Clone(kinds)), shuffled(repeats))
	}
	return shuffled(cards[:count])
}
