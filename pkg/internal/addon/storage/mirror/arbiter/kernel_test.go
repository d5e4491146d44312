package arbiter

// This is a model of DRBD 8.4 with protocol C and the fencing policy resource-and-stonith, as far as the decisions rely on it.

// writes is a set, by number.
type writes [4]uint64

func (w *writes) add(n int)            { w[n/64] |= 1 << (n % 64) }
func (w writes) has(n int) bool        { return w[n/64]&(1<<(n%64)) != 0 }
func (w writes) covers(of writes) bool { return of[0]&^w[0]|of[1]&^w[1]|of[2]&^w[2]|of[3]&^w[3] == 0 }

const unknown Disk = "DUnknown"

// platter is what outlasts a power cut.
type platter struct {
	data writes
	// dirty are the writes that the peer is known to lack. A catch-up copies only those, unless the peer is new.
	dirty writes
	disk  Disk
	// generation is DRBD's current UUID, and base the one that it last shared with the peer.
	generation, base int
	// wasPrimary makes it the source after a crash. peerFenced spares it the question of a promotion.
	wasPrimary, peerFenced bool
	lineage                int64
}

// device is a copy in a running kernel.
type device struct {
	*platter
	state State
	// target is the folder that it was told to connect to, and yields whether it gives way after a split brain.
	target string
	yields bool
	peer   *device
	// source is true while the peer catches up with it.
	source bool
	// pending are the writes that it has taken and not ended.
	pending []int
}

func attach(p *platter) *device {
	d := &device{platter: p, state: State{Disk: p.disk, PeerDisk: unknown}}
	if p.peerFenced {
		d.state.PeerDisk = Outdated
	} else if p.disk == UpToDate {
		d.state.Disk = Consistent
	}
	return d
}

func (d *device) setDisk(disk Disk) { d.state.Disk, d.disk = disk, disk }

// diverge begins a generation that the peer does not have.
func (d *device) diverge(w *world) {
	if d.base == 0 && !d.state.Disk.Broken() {
		w.generations++
		d.base, d.generation = d.generation, w.generations
	}
}

// hangUp is the loss of the connection. A primary freezes unless it knows that its peer cannot be promoted.
func (d *device) hangUp(w *world) {
	for _, side := range []*device{d.peer, d} {
		if side == nil || side.state.Link != Connected {
			continue
		}
		side.peer, side.source, side.state.Link, side.state.PeerPrimary = nil, false, Searching, false
		if fenced := side.state.PeerDisk == Inconsistent || side.state.PeerDisk == Outdated; fenced {
			if side.peerFenced = true; side.state.Primary {
				side.diverge(w)
			}
		} else {
			side.state.PeerDisk, side.state.Frozen = unknown, side.state.Primary
		}
	}
}

// direction returns the source and the target of a catch-up, or nil twice if none is needed.
func direction(a, b *device) (from, to *device, agreed bool) {
	for _, pair := range [][2]*device{{a, b}, {b, a}} {
		if pair[1].state.Disk == Inconsistent && pair[0].state.Disk != Inconsistent {
			return pair[0], pair[1], true
		}
	}
	for _, pair := range [][2]*device{{a, b}, {b, a}} {
		x, y := pair[0], pair[1]
		crashed := x.generation == y.generation && x.wasPrimary && !x.state.Primary && !y.state.Primary
		ahead := x.base != 0 && (x.base == y.generation || x.generation == y.generation && y.base == 0)
		if crashed || ahead || x.generation != y.generation && y.yields && !x.yields && y.base != x.generation {
			return x, y, true
		}
	}
	return nil, nil, a.generation == b.generation
}

func handshake(w *world, a, b *device) {
	from, to, agreed := direction(a, b)
	if !agreed || a.state.Primary && b.state.Primary || to != nil && to.state.Primary || a.state.Disk.Broken() || b.state.Disk.Broken() {
		a.state.Link, b.state.Link = Unlinked, Unlinked
		return
	}
	a.peer, b.peer = b, a
	for _, d := range []*device{a, b} {
		if d.state.Link, d.yields, d.peerFenced = Connected, false, false; d == to {
			d.setDisk(Inconsistent)
		} else if d.state.Disk != Inconsistent {
			d.setDisk(UpToDate)
		}
		d.source = d == from
	}
	if to != nil && to.generation == 0 {
		from.dirty = from.data
	}
	for _, d := range []*device{a, b} {
		d.state.PeerDisk, d.state.PeerPrimary = d.peer.state.Disk, d.peer.state.Primary
	}
	a.thaw(w)
	b.thaw(w)
}

// catchUp takes two calls, since the target is done a moment before the source hears of that.
func (d *device) catchUp() {
	switch to := d.peer; {
	case !d.source || d.state.Disk.Broken() || to.state.Disk.Broken():
	case to.state.Disk == Inconsistent:
		for i := range to.data {
			to.data[i] |= d.data[i] & (d.dirty[i] | to.dirty[i])
		}
		to.setDisk(UpToDate)
		to.generation, to.base, to.dirty, to.wasPrimary = d.generation, 0, writes{}, false
	default:
		d.source, d.state.PeerDisk, d.base, d.dirty, d.wasPrimary = false, UpToDate, 0, writes{}, d.state.Primary
	}
}

func (d *device) promote(w *world, alone bool) {
	s := &d.state
	if !s.Disk.Usable() || s.PeerPrimary || s.Link != Connected && s.PeerDisk == unknown && !alone {
		return
	}
	if s.Link == Connected {
		d.peer.state.PeerPrimary = true
	} else {
		d.diverge(w)
		d.peerFenced, s.PeerDisk = true, Outdated
	}
	d.setDisk(UpToDate)
	s.Primary, d.wasPrimary = true, true
}

func (d *device) demote() {
	if d.state.Primary = false; !d.state.Disk.Broken() {
		d.wasPrimary = false
	}
	if d.peer != nil {
		d.peer.state.PeerPrimary = false
	}
}

// leave is an orderly end. Beside a primary, a secondary first marks itself as outdated.
func (d *device) leave(w *world) {
	if d.state.PeerPrimary && d.state.Disk == UpToDate && d.peer.state.Disk == UpToDate {
		d.setDisk(Outdated)
		d.peer.state.PeerDisk = Outdated
	}
	d.hangUp(w)
}

func (d *device) fail(w *world) {
	if d.state.Disk = Diskless; d.peer != nil {
		if d.peer.state.PeerDisk = Diskless; d.state.Primary || d.peer.state.Primary {
			d.peer.diverge(w)
		}
	}
}

// write puts it on the local disk at once, which is why a thaw acknowledges it.
func (d *device) write(w *world, n int) {
	if !d.state.Disk.Broken() {
		d.data.add(n)
		d.dirty.add(n)
	} else if d.state.Link != Connected || d.state.PeerDisk != UpToDate {
		return
	}
	if d.pending = append(d.pending, n); !d.state.Frozen {
		d.thaw(w)
	}
}

func (d *device) thaw(w *world) {
	if d.state.Frozen && d.state.Link != Connected {
		d.diverge(w)
	}
	d.state.Frozen = false
	for _, n := range d.pending {
		if d.peer != nil && !d.peer.state.Disk.Broken() {
			d.peer.data.add(n)
			d.dirty[n/64] &^= 1 << (n % 64)
			d.peer.dirty.add(n)
		}
		w.acknowledge(d, n)
	}
	d.pending = nil
}
