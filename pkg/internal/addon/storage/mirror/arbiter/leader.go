package arbiter

import "time"

const (
	// MoveAfter is how long a machine is silent before its pods lose their volume. A shorter outage moves nothing.
	MoveAfter = 15 * time.Second
	// ReplaceAfter is how long a copy is out of use before another is built. A reboot takes less.
	ReplaceAfter = 10 * time.Minute
)

// Pods says what a node has of a volume's pods.
type Pods int

// The answers.
const (
	NoPods Pods = iota
	// Movable pods would be made again on the other copy's node.
	Movable
	// Pinned pods would not, or have asked to stay. It is also the answer in doubt.
	Pinned
)

// Peer is what the leader knows of the other copy. It decides which copy gets its way, and no safety rests on it.
type Peer struct {
	// Silent is how long its node has not been heard, and Unfit how long the copy has been of no use, for that or another reason.
	Silent, Unfit time.Duration
	// Removed is true if its node has left the cluster.
	Removed bool
	Pods    Pods
}

func (p Peer) gone() bool { return p.Removed || p.Silent >= MoveAfter }

// Decide takes in a report. A grant counts only once the record is stored.
func Decide(r Record, report Report, other Peer) (next Record, granted bool) {
	next = r
	own, peer := next.Sides(report.Folder)
	if own == nil {
		return r, false
	}
	state := report.State
	own.Made = own.Made || report.Data == Present
	next.Blank = next.Blank && !report.Mounted
	switch {
	case report.Data == Doubted || report.Data == Missing && own.Made:
		loseCopy(own, peer, report.Data)
	case !own.Current:
	case report.Serial != r.Serial: // It may have been long on its way. If not, its node says the same again.
	case peer.Current && (state.Disk == Outdated || state.Disk.Broken() && state.PeerDisk == UpToDate):
		own.Current = false
	case !state.Disk.Usable():
	case report.Alone && (!peer.Current || !next.Blank && mayOutdate(r, *peer, state, other)):
		peer.Current, granted = false, true
	case other.Removed || !state.Primary && state.Link != Connected && other.gone() && other.Pods == Movable && !next.Blank:
		peer.Current = false // This fences the pods, so that they can be made again.
	case state.InSync() && !state.Frozen && !state.PeerPrimary && !peer.Spoiled && peer.Made:
		peer.Current = true
		next.retire(&next.Source)
	}
	if state.Primary && own.Current {
		next.User = own.Folder
	} else if user, _ := next.Sides(next.User); user == nil || user == own || !user.Current || other.gone() && other.Pods == NoPods {
		next.User = ""
	}
	// A grant always counts as a change, which voids the reports that are still on their way.
	if granted || next != r {
		next.Serial++
	}
	return next, granted
}

// loseCopy leaves the last current copy current: its disk may come back, or the operator may accept it.
func loseCopy(own, peer *Copy, how Data) {
	switch {
	case peer.Current:
		own.Current, own.Spoiled = false, true
	case how == Doubted && peer.Folder != "":
		peer.Spoiled = true
	}
}

// mayOutdate prefers the copy that pods are using.
func mayOutdate(r Record, peer Copy, asking State, other Peer) bool {
	return asking.Primary || r.User != peer.Folder || other.gone() && other.Pods != Pinned
}

// WantsNewPeer reports whether the copy beside the one that reports is to be given up, if another can be built.
// The report shows that the one which stays is good.
func WantsNewPeer(r Record, report Report, other Peer) bool {
	own, peer := r.Sides(report.Folder)
	if own == nil || !own.Current || report.Serial != r.Serial || report.Data != Present || !report.State.Disk.Usable() && !r.Blank {
		return false
	}
	if peer.Current && (report.State.Link == Connected || report.State.Primary || other.Pods != NoPods) {
		return false
	}
	return peer.Folder == "" || peer.Spoiled || other.Removed || other.Unfit >= ReplaceAfter
}

// Hear is for a record from before a restore or a recovery of etcd, which may lack the latest changes. Nothing is decided
// until each copy has shown the last record that it knows, and the latest of them counts. The result is settled if it is of the epoch.
func Hear(r Record, folder string, known Record, epoch int64) Record {
	if known.Serial > r.Serial {
		r = known
	}
	if own, _ := r.Sides(folder); own != nil {
		own.Heard = epoch
	}
	for _, c := range r.Copies {
		if c.Folder != "" && c.Heard != epoch {
			return r
		}
	}
	r.Epoch = epoch
	r.Serial++
	return r
}
