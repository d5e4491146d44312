package arbiter

// Disk is DRBD's word for the state of a copy.
type Disk string

// The states that matter here. The others are passing, or mean that the peer is out of reach.
const (
	UpToDate Disk = "UpToDate"
	// Consistent is whole, and has not met its peer since it was attached.
	Consistent Disk = "Consistent"
	// Outdated has left a primary in good order, and promised it not to be promoted.
	Outdated Disk = "Outdated"
	// Inconsistent is catching up, and is no file system until it has.
	Inconsistent Disk = "Inconsistent"
	Failed       Disk = "Failed"
	Diskless     Disk = "Diskless"
)

// Usable reports whether DRBD would promote it.
func (d Disk) Usable() bool { return d == UpToDate || d == Consistent }

// Broken reports whether DRBD has let go of it, as it does after an error.
func (d Disk) Broken() bool { return d == Failed || d == Diskless }

// Link is the state of the connection between the copies.
type Link string

// The states.
const (
	Unlinked  Link = ""
	Searching Link = "searching"
	Connected Link = "connected"
)

// State is what a node's kernel says of a copy. It is zero while the kernel does not have it.
type State struct {
	Primary bool `json:"primary,omitempty"`
	// Frozen is true while no write ends.
	Frozen      bool `json:"frozen,omitempty"`
	Disk        Disk `json:"disk,omitempty"`
	Link        Link `json:"link,omitempty"`
	PeerPrimary bool `json:"peerPrimary,omitempty"`
	PeerDisk    Disk `json:"peerDisk,omitempty"`
	// Size is the device's, and Behind what one copy lacks of it, in bytes.
	Size   int64 `json:"size,omitempty"`
	Behind int64 `json:"behind,omitempty"`
}

// InSync reports whether each write goes to two good copies.
func (s State) InSync() bool {
	return s.Link == Connected && s.Disk == UpToDate && s.PeerDisk == UpToDate
}

// Aborted reports whether a primary fails all reads and writes, and only waits for its pods to go.
func (s State) Aborted() bool { return s.Primary && s.Disk.Broken() && s.Link == Unlinked && !s.Frozen }

// Data says whether a node has a copy's folder.
type Data string

// The answers.
const (
	Present Data = "present"
	// Awaited is not there yet, or is on a disk that is missing.
	Awaited Data = ""
	Missing Data = "missing"
	// Doubted is on a disk that may be an old copy of itself.
	Doubted Data = "doubted"
)

// Report is what a copy's node tells the leader.
type Report struct {
	Folder string `json:"folder"`
	// Serial is that of the last record that the node has heard. The state was read after that.
	Serial int64 `json:"serial"`
	Data   Data  `json:"data,omitempty"`
	State  State `json:"state,omitzero"`
	// Mounted is true once the file system is.
	Mounted bool `json:"mounted,omitempty"`
	// Alone asks for leave to write without the peer.
	Alone bool `json:"alone,omitempty"`
}
