package pool

// account is what one volume may hold.
//
// After a snapshot, btrfs puts the first change to each block elsewhere, and counts the old block too until all that
// was written with it is gone. A database that is half full would reach its limit without growing. So from its first
// snapshot on, a volume gets credit for such blocks, and is kept to its size by what its files take.
type account struct {
	size     int64
	credited bool
	// counted is btrfs's figure, and files what du said, when they were last measured together.
	counted, files int64
}

func (a account) waste() int64 { return max(0, a.counted-a.files) }

// held estimates what the files take, from btrfs's figure of now.
func (a account) held(counted int64) int64 { return max(0, counted-a.waste()) }

// limit is the one for btrfs. Unless the volume is full, every block that it has can be changed at once.
func (a account) limit() int64 {
	credit := a.waste()
	if a.files < a.size {
		credit += min(a.files, a.counted)
	}
	// Empty files take room that du does not see.
	return a.size + min(credit, 2*a.size)
}

// due reports whether the volume may have become full, or stopped being so.
func (a account) due(counted int64) bool {
	return a.credited && counted != a.counted && (a.files >= a.size || a.held(counted) >= a.size)
}
