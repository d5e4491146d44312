package arbiter

// Step is one thing that a node does to its copy.
type Step string

// The steps.
const (
	Wait Step = ""
	// Attach gives the copy to the kernel, and Detach takes it back.
	Attach Step = "attach"
	Detach Step = "detach"
	// Connect first ends any connection that there is.
	Connect    Step = "connect"
	Disconnect Step = "disconnect"
	// Pair declares two blank copies to be equal, which spares them a first synchronization.
	Pair Step = "pair"
	// Promote fails if the peer is out of reach, and PromoteAlone does not.
	Promote      Step = "promote"
	PromoteAlone Step = "promote alone"
	Mount        Step = "mount"
	// Release unmounts and demotes.
	Release Step = "release"
	Freeze  Step = "freeze"
	Thaw    Step = "thaw"
	// Abort kills the pods, and then has all reads and writes fail.
	Abort Step = "abort"
)

// View is what a node knows of its copy.
type View struct {
	// Record is the last that it has heard. Granted is true only of the answer that it has just had.
	Record  Record
	Granted bool
	Folder  string
	Data    Data
	State   State
	// Linked is true if the kernel was told to connect as the record now has it.
	Linked bool
	// Searched is true once the peer has had some seconds to connect.
	Searched bool
	// Published is true while a pod has the volume, and Asked while the kubelet waits for it.
	Mounted, Published, Asked bool
	// Busy is true during a Mount or a Release. Those wait for the disk, which a freeze must not keep from being thawed.
	Busy bool
}

// Report returns what the leader is to hear.
func (v View) Report() Report {
	return Report{Folder: v.Folder, Serial: v.Record.Serial, Data: v.Data, State: v.State, Mounted: v.Mounted, Alone: v.needsGrant()}
}

func (v View) needsGrant() bool {
	own, peer := v.Record.Sides(v.Folder)
	s := v.State
	switch {
	case own == nil || !own.Current || !s.Disk.Usable():
		return false
	case s.Primary:
		return s.Frozen || peer.Current && !s.InSync()
	}
	return v.Asked && !s.InSync() && !s.PeerPrimary && (v.Searched || !peer.Current || s.Link == Connected)
}

// Next returns the one step that brings the copy closer to its record and its pods.
func Next(v View) Step {
	own, peer := v.Record.Sides(v.Folder)
	s := v.State
	fit := own != nil && own.Made && !own.Spoiled && v.Data == Present
	switch {
	case s.Primary:
		return nextAsPrimary(v, fit && own.Current, peer)
	case v.Busy:
		return Wait
	case s == State{} && fit:
		return Attach
	case s == State{}:
		return Wait
	case s.Disk.Broken() && s.PeerPrimary && s.PeerDisk == UpToDate:
		return Wait // The primary hangs up first, at a moment when a freeze does its pods no harm.
	case !fit:
		return Detach
	case s.Disk.Broken() && own.Current && peer.Current && s.PeerDisk == UpToDate:
		return Wait // Attached again it would pass for whole, so the record must first say that it is not.
	case s.Disk.Broken():
		return Detach
	case v.Record.Blank && s.Disk == Inconsistent && s.PeerDisk == Inconsistent && s.Link == Connected && own == &v.Record.Copies[0]:
		return Pair
	case !v.Asked || !own.Current:
	case s.PeerPrimary && !peer.Current:
		return Disconnect // It freezes the peer, which has not heard that it is outdated.
	case s.InSync() && !s.PeerPrimary:
		return Promote
	case v.Granted && v.needsGrant():
		return PromoteAlone
	}
	return nextForLink(v, *peer)
}

func nextAsPrimary(v View, current bool, peer *Copy) Step {
	s := v.State
	switch {
	case s.Aborted() && (v.Published || v.Busy):
		return Wait
	case s.Aborted():
		return Release
	case !current && !v.Published && !v.Busy && !s.Frozen && !s.Disk.Broken():
		return Release
	case !current || s.Disk.Broken() && (s.PeerDisk != UpToDate || !peer.Current):
		return Abort
	case s.Link == Connected && s.PeerDisk.Broken() && !peer.Current:
		return Disconnect // A thaw ends no write while such a peer is connected.
	case s.Frozen && v.Granted:
		return Thaw
	case !s.Frozen && s.Link == Connected && !s.InSync() && peer.Current:
		return Freeze // DRBD does not, when it is only a disk that fails.
	case s.Frozen || v.Busy:
	case !v.Published && !v.Asked:
		return Release
	case !v.Mounted:
		return Mount
	}
	return nextForLink(v, *peer)
}

func nextForLink(v View, peer Copy) Step {
	switch wanted := peer.Made && !peer.Spoiled; {
	case wanted && (v.State.Link == Unlinked || !v.Linked):
		return Connect
	case !wanted && v.State.Link != Unlinked:
		return Disconnect
	}
	return Wait
}
