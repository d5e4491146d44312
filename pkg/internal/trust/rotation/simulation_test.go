package rotation

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/pki"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	tick = 3 * time.Second
	// lease is how long a node counts as live after it has checked in.
	lease = 2 * tick
)

// keyring is pki.Keyring without the cryptography.
type keyring struct {
	all   []pki.TokenID
	phase pki.Phase
}

func (k keyring) newest() pki.TokenID { return k.all[len(k.all)-1] }

func (k keyring) standing() pki.Standing {
	return pki.Standing{Token: k.newest(), Count: len(k.all), Phase: k.phase}
}

func (k keyring) accepted() []pki.TokenID {
	if k.phase == pki.Alone {
		return k.all[len(k.all)-1:]
	}
	return k.all[len(k.all)-2:]
}

func (k keyring) trusted() []pki.TokenID {
	if k.phase == pki.Held {
		return k.accepted()[:1]
	}
	return k.accepted()
}

func (k keyring) signer() pki.TokenID {
	if k.phase >= pki.Signing {
		return k.newest()
	}
	return k.accepted()[0]
}

func overlap(a, b []pki.TokenID) bool {
	return slices.ContainsFunc(a, func(id pki.TokenID) bool { return slices.Contains(b, id) })
}

type apiServer struct {
	keys    keyring
	unswept bool
	readyAt time.Duration
}

func (a *apiServer) reads(key pki.TokenID) bool {
	return slices.Contains(a.keys.trusted(), key) || a.unswept && slices.Contains(a.keys.all, key)
}

type machine struct {
	id           cluster.NodeID
	full, member bool
	// A hung machine's etcd and API server run on without its daemon. One that is unplugged runs, and reaches nobody.
	off, hung, unplugged bool
	// leftOut is true of one that the operator did not keep after a theft.
	leftOut bool

	// These are on its disk.
	keys      keyring
	issuer    pki.TokenID
	awaited   wire.Awaited
	confirmed wire.Awaited

	// order is nil until the node is admitted, and votes comes with it.
	order *wire.KeyOrder
	votes bool
	api   *apiServer
	// outdated is true from when it is unplugged until it acts on an order again. No planner can help its API server meanwhile.
	outdated bool
	// sent is the report that is on its way, and seen the one that the leader has.
	sent, seen Node
	heardAt    time.Duration
	// Its new certificates come renewsIn after askedAt.
	askedAt, renewsIn time.Duration
}

func (m *machine) reachable() bool { return !m.off && !m.unplugged }
func (m *machine) answers() bool   { return m.reachable() && !m.hung }

// world has the real planner, and a model of what nodekeys, the rotator and the control plane do with its orders.
type world struct {
	t        *testing.T
	random   *rand.Rand
	now      time.Duration
	machines []*machine
	log      []string

	// state and the keys of the secrets are in etcd.
	state   State
	secrets [3]pki.TokenID
	// folder is the operator's, with the newest token last.
	folder []pki.TokenID

	leader                     *machine
	electedAt, stepAt, sweptAt time.Duration
	// calm is true while nothing fails, and undisturbed if nothing ever has.
	calm, undisturbed bool
	waiting           string
}

func newWorld(t *testing.T, seed uint64) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), now: time.Hour, folder: []pki.TokenID{"t0"}, secrets: [3]pki.TokenID{"t0", "t0", "t0"}}
	w.note("seed %d", seed)
	for range []int{1, 2, 3, 3, 3, 5}[w.random.IntN(6)] {
		w.add(true).member = true
	}
	for range w.random.IntN(4) {
		w.add(w.chance(0.5))
	}
	w.calm = true
	for range 10 {
		w.tick()
	}
	return w
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }
func (w *world) pick() *machine        { return w.machines[w.random.IntN(len(w.machines))] }
func (w *world) token() pki.TokenID    { return w.folder[len(w.folder)-1] }

func (w *world) note(format string, args ...any) {
	w.log = append(w.log, fmt.Sprint(w.now-time.Hour, " ", fmt.Sprintf(format, args...)))
}

func (w *world) fail(format string, args ...any) {
	w.t.Helper()
	for _, m := range w.machines {
		w.note("%s: member %t, %v, API server %v", m.id, m.member, m.keys, m.api)
	}
	w.t.Fatalf("%s\nin %+v, after\n%s", fmt.Sprintf(format, args...), w.state, strings.Join(w.log, "\n"))
}

// add gives a machine a card with the newest token alone.
func (w *world) add(full bool) *machine {
	m := &machine{id: cluster.NodeID(fmt.Sprint("n", len(w.machines))), full: full, keys: keyring{[]pki.TokenID{w.token()}, pki.Alone}}
	m.renewsIn = time.Duration(w.random.Int64N(int64(Patience - 5*tick)))
	w.machines = append(w.machines, m)
	return m
}

func (w *world) kept() wire.Awaited {
	kept := wire.Awaited{}
	for _, m := range w.machines {
		if !m.leftOut {
			kept[m.id] = m.full
		}
	}
	return kept
}

func (w *world) newToken() pki.TokenID {
	w.folder = append(w.folder, pki.TokenID(fmt.Sprint("t", len(w.folder))))
	return w.token()
}

// adopted is false between a theft's order and the record's knowing of it.
func (w *world) adopted() bool { return len(w.folder) == 1 || w.state.Token == w.token() }

func (w *world) rotate() {
	l := w.leader
	if l == nil || w.state.Step != Done || !w.adopted() || l.keys.newest() != w.token() || l.keys.phase != pki.Alone {
		return
	}
	l.keys = keyring{append(slices.Clone(l.keys.all), w.newToken()), pki.Held}
	w.state = w.state.Begin(l.keys.standing(), w.kept())
	w.note("rotate to %s", w.token())
}

// rotateStolen leaves one worker out, and reaches only some of the members.
func (w *world) rotateStolen() {
	first := w.pick()
	if !first.member || !first.answers() || !w.adopted() {
		return
	}
	if m := w.pick(); !m.member {
		m.leftOut = true
	}
	w.note("rotate to %s after a theft", w.newToken())
	for _, m := range w.machines {
		if m == first || m.member && m.answers() && w.chance(0.7) {
			w.cutOver(m, keyring{slices.Clone(w.folder), pki.Alone}, w.kept())
		}
	}
}

func (w *world) cutOver(m *machine, keys keyring, confirmed wire.Awaited) {
	w.note("%s starts again with %v", m.id, keys)
	m.keys, m.confirmed, m.awaited = keys, confirmed, nil
	w.stop(m)
}

func (w *world) stop(m *machine) {
	m.order, m.api, m.sent, m.hung = nil, nil, Node{}, false
	if w.leader == m {
		w.leader = nil
	}
}

func (w *world) disturb() {
	m := w.pick()
	switch n := w.random.IntN(400); {
	case n < 8:
		w.note("%s is off", m.id)
		m.off = true
		w.stop(m)
	case n < 13:
		w.note("%s is unplugged", m.id)
		m.unplugged, m.outdated = true, true
	case n < 17:
		w.note("%s hangs", m.id)
		m.hung = true
	case n < 45:
		if !m.answers() {
			w.note("%s is back", m.id)
		}
		m.off, m.unplugged, m.hung = false, false, false
	case n < 50:
		w.leader = nil
	case n < 51:
		w.note("the power is cut")
		for _, m := range w.machines {
			w.stop(m)
		}
	case n < 55 && len(w.machines) < 8 && w.leader != nil && w.leader.keys.newest() == w.token():
		m = w.add(w.chance(0.7))
		w.note("%s joins", m.id)
		m.sent, m.member = w.report(m), m.full && w.chance(0.5) && overlap(m.keys.trusted(), w.leader.keys.trusted())
		w.checkIn(m)
	case n < 57 && m.full && !m.member && !m.leftOut && m.answers() && w.leader != nil && w.adopted() && overlap(m.keys.trusted(), w.leader.keys.trusted()):
		w.note("%s becomes a member", m.id)
		m.member = true
	case n == 57:
		w.rotateStolen()
	case n > 380:
		w.rotate()
	}
}

func (w *world) tick() {
	w.now += tick
	if w.leader != nil && (!w.leader.answers() || !w.hasQuorum(w.leader)) {
		w.leader = nil
	}
	if m := w.pick(); w.leader == nil && m.answers() && w.hasQuorum(m) {
		w.elect(m)
	}
	for _, m := range w.machines {
		if m.answers() && (w.calm || w.chance(0.7)) {
			w.act(m)
		}
	}
	if w.leader != nil {
		w.lead()
	}
	if m := w.pick(); w.serves(m) {
		w.secrets[w.random.IntN(len(w.secrets))] = m.api.keys.signer()
	}
	w.check()
}

func (w *world) hasQuorum(m *machine) bool {
	votes := 0
	for _, peer := range w.machines {
		if peer.member {
			votes--
			if peer.reachable() && overlap(m.keys.trusted(), peer.keys.trusted()) {
				votes += 2
			}
		}
	}
	return m.member && m.reachable() && votes > 0
}

func (w *world) serves(m *machine) bool {
	return m.api != nil && m.api.readyAt <= w.now && w.hasQuorum(m)
}

func (w *world) elect(m *machine) {
	w.note("%s leads", m.id)
	w.leader, w.electedAt, w.stepAt, w.sweptAt = m, w.now, w.now, 0
	for _, m := range w.machines {
		m.seen, m.heardAt = Node{}, 0
	}
	if m.confirmed != nil && w.state.Token != m.keys.newest() && m.keys.newest() == w.token() {
		w.state = w.state.Begin(m.keys.standing(), m.confirmed)
	}
}

func (w *world) report(m *machine) Node {
	standing := m.keys.standing()
	settled := !m.votes || m.api != nil && m.api.keys.standing() == standing && m.api.readyAt <= w.now
	return Node{Keys: wire.KeyStatus{Standing: standing, Settled: settled}, Issuer: m.issuer}
}

// checkIn delivers a report that may be many turns old.
func (w *world) checkIn(m *machine) {
	order := w.state.OrderFor(m.id, m.member, m.full)
	m.seen, m.heardAt, m.order, m.votes = m.sent, w.now, &order, m.member
}

func (w *world) act(m *machine) {
	if w.leader == nil || m.leftOut && w.adopted() || !overlap(m.keys.accepted(), w.leader.keys.accepted()) {
		w.catchUp(m, w.pick())
		return
	}
	w.checkIn(m)
	if w.calm || w.chance(0.7) {
		w.converge(m)
		w.follow(m, *m.order)
	}
	if w.calm || w.chance(0.6) {
		m.sent = w.report(m)
	}
	if peer := w.pick(); !overlap(m.keys.accepted(), peer.keys.accepted()) {
		w.catchUp(m, peer)
	}
}

// grants reports whether one node gives another its tokens.
func (w *world) grants(from, to *machine) bool {
	_, awaited := w.state.Awaited[to.id]
	switch {
	case !from.full || !from.answers():
		return false
	case to.keys.newest() == from.keys.newest():
		return true
	case from == w.leader:
		return awaited && w.state.Token == from.keys.newest()
	}
	return to.member && (from.awaited[to.id] || from.confirmed[to.id])
}

func (w *world) catchUp(m, peer *machine) {
	switch {
	case !peer.answers():
	case peer.member && peer.keys.newest() == m.keys.newest() && peer.keys.phase == pki.Alone && len(peer.keys.all) > 1:
		m.keys.phase = pki.Alone
	case !overlap(m.keys.accepted(), peer.keys.accepted()) && w.grants(peer, m) &&
		slices.Contains(peer.keys.all, m.keys.signer()) && !slices.Contains(m.keys.all, peer.keys.newest()):
		w.cutOver(m, peer.keys, peer.confirmed)
	}
}

func (w *world) follow(m *machine, order wire.KeyOrder) {
	own := m.keys.standing()
	if order.Token == "" || order.Token != own.Token && slices.Contains(m.keys.all, order.Token) {
		return
	}
	if order.Token != own.Token || own.Count < order.Count {
		i := slices.IndexFunc(w.machines, func(source *machine) bool {
			return source.keys.newest() == order.Token && len(source.keys.all) >= order.Count &&
				overlap(m.keys.accepted(), source.keys.accepted()) && w.grants(source, m)
		})
		if i < 0 {
			return
		}
		m.keys = keyring{w.machines[i].keys.all, order.Phase}
	}
	m.keys.phase, m.awaited, m.confirmed = max(m.keys.phase, order.Phase), order.Awaited, nil
	if order.Issuer == m.issuer {
		m.askedAt = w.now
	} else if w.now-m.askedAt > m.renewsIn && (order.Issuer != w.state.Token || order.Issuer == w.leader.keys.signer()) {
		m.issuer = order.Issuer
	}
}

func (w *world) converge(m *machine) {
	if !m.votes || !m.order.IsMetBy(m.keys.standing()) {
		return
	}
	if m.api == nil || m.api.keys.signer() != m.keys.signer() || !slices.Equal(m.api.keys.trusted(), m.keys.trusted()) {
		if w.undisturbed {
			w.checkRestart(m)
		}
		m.api = &apiServer{unswept: m.order.Unswept, readyAt: w.now + time.Duration(1+w.random.IntN(4))*tick}
	}
	// It reads its keys only as it starts, which it may do at any time. So it gains none here, and may lose the former.
	m.api.keys, m.api.unswept, m.outdated = m.keys, m.api.unswept && m.order.Unswept, false
}

func (w *world) view() View {
	v := View{Leader: w.leader.id, Age: w.now - w.stepAt}
	for _, m := range w.machines {
		if m.leftOut && w.adopted() {
			continue
		}
		n := m.seen
		n.ID, n.Name, n.Member, n.EtcdUp = m.id, string(m.id), m.member, m.member && m.reachable()
		if m.heardAt == 0 || w.now-m.heardAt > lease {
			n.Silent = max(w.now-max(m.heardAt, w.electedAt), 1)
		}
		n.CanLead = m.member && n.Silent == 0 && n.Keys.Settled
		v.Nodes = append(v.Nodes, n)
	}
	return v
}

func (w *world) lead() {
	v := w.view()
	plan := Next(w.state, v)
	if !plan.Sweep {
		w.sweptAt = 0
	} else {
		if w.sweptAt == 0 {
			if w.leader.keys.signer() != w.state.Token || !w.calm && w.chance(0.3) {
				return
			}
			w.sweptAt, w.secrets = w.now, [3]pki.TokenID{w.state.Token, w.state.Token, w.state.Token}
		}
		v.Swept = max(w.now-w.sweptAt, 1)
		plan = Next(w.state, v)
	}
	if (plan.Waiting == "") != (plan.State.Step == Done) {
		w.fail("the plan is %+v", plan)
	}
	if plan.Waiting != w.waiting {
		w.note("%s waits for %q", plan.State.Step, plan.Waiting)
	}
	if plan.State.Step != w.state.Step {
		w.stepAt, w.sweptAt = w.now, 0
		for _, m := range w.machines {
			if plan.State.Step == Done && w.serves(m) && !m.outdated && len(m.api.keys.trusted()) > 1 {
				w.fail("it is done, and %s trusts the old token", m.id)
			}
		}
	}
	w.state, w.waiting = plan.State, plan.Waiting
	for _, m := range w.machines {
		if m.id == plan.HandOver && m.answers() && w.hasQuorum(m) {
			w.elect(m)
		}
	}
}

func (w *world) check() {
	for _, m := range w.machines {
		_, awaited := w.state.Awaited[m.id]
		if has := slices.Contains(m.keys.all, w.token()); w.adopted() && !m.leftOut && !has && !awaited {
			w.fail("%s is locked out", m.id)
		} else if has && m.leftOut {
			w.fail("%s was left out, and has the new token", m.id)
		}
		if !w.serves(m) || m.outdated {
			continue
		}
		for _, key := range w.secrets {
			if !m.api.reads(key) {
				w.fail("%s cannot read a Secret under %s", m.id, key)
			}
		}
		for _, n := range w.machines {
			if w.undisturbed && !slices.Contains(m.api.keys.trusted(), cmp.Or(n.issuer, "t0")) {
				w.fail("%s refuses the kubelet of %s", m.id, n.id)
			}
		}
	}
}

func (w *world) checkRestart(m *machine) {
	for _, other := range w.machines {
		if other.member && other != m && (m == w.leader || !w.serves(other)) {
			w.fail("%s restarts while it leads, or while %s is not ready", m.id, other.id)
		}
	}
}

func (w *world) isOver() bool {
	return w.adopted() && w.state.Step == Done && !w.state.Unswept && w.state.Awaited == nil && w.state.Turn == "" &&
		!slices.ContainsFunc(w.secrets[:], func(key pki.TokenID) bool { return key != w.token() }) &&
		!slices.ContainsFunc(w.machines, func(m *machine) bool {
			return !m.leftOut && (m.keys.newest() != w.token() || m.keys.phase != pki.Alone || m.issuer != w.token() || m.member && !w.serves(m))
		})
}

func (w *world) finish() {
	for deadline := w.now + 15*time.Minute; !w.isOver(); w.tick() {
		if w.now > deadline {
			w.fail("the rotation does not end, and waits for %q", w.waiting)
		}
	}
}

func TestNoScheduleLocksANodeOutOrLeavesASecretUnreadable(t *testing.T) {
	for seed := range uint64(600) {
		w := newWorld(t, seed)
		for w.rotate(); len(w.folder) == 1; w.rotate() {
			w.tick()
		}
		w.calm = false
		// Schedules with few faults get through the late steps while a machine is still away.
		rate := []float64{0.2, 0.5, 1}[seed%3]
		for range w.random.IntN(600) {
			if w.chance(rate) {
				w.disturb()
			}
			w.tick()
		}
		w.note("all are back")
		for _, m := range w.machines {
			m.off, m.unplugged, m.hung = false, false, false
		}
		w.calm = true
		w.finish()
	}
}

func TestAnUndisturbedRotationRestartsOneFollowerAtATimeAndRefusesNoKubelet(t *testing.T) {
	for seed := range uint64(100) {
		w := newWorld(t, seed)
		for w.leader == nil || slices.ContainsFunc(w.machines, func(m *machine) bool { return m.member && !w.serves(m) }) {
			w.tick()
		}
		w.undisturbed = true
		for range 2 {
			w.rotate()
			w.finish()
		}
		if w.state.Count != 3 {
			w.fail("there were not two rotations")
		}
	}
}

func TestARotationEndsWithoutAMachineThatStaysAway(t *testing.T) {
	for seed := range uint64(200) {
		w := newWorld(t, seed)
		for w.rotate(); len(w.folder) == 1; w.rotate() {
			w.tick()
		}
		for range 2 + w.random.IntN(60) {
			w.tick()
		}
		m := w.pick()
		if m.off = w.chance(0.5); m.off {
			w.stop(m)
		} else {
			m.unplugged, m.outdated = true, true
		}
		if slices.ContainsFunc(w.machines, w.hasQuorum) {
			for deadline := w.now + 15*time.Minute; w.state.Step != Done; w.tick() {
				if w.now > deadline {
					w.fail("it waits for %q while %s is away", w.waiting, m.id)
				}
			}
		}
		// Its API server, if that ran on, writes with the key that it has for a while before its daemon hears.
		m.off, m.unplugged, m.hung = false, false, true
		for range 20 {
			w.tick()
		}
		m.hung = false
		w.finish()
	}
}
