package mirror

const (
	mib = 1 << 20
	// journalSize is fixed, since it is written in full and thin claims are often far larger than their data.
	journalSize = 32 * mib
	// metaSize has the bitmap of the largest volume. The file is sparse.
	metaSize = 320 * mib

	// A catch-up moves so many bytes a second: where it could hold up etcd's disk, and where not.
	gentleRate, briskRate = 8 * mib, 50 * mib
)

// deviceSize leaves a claim its size beside what ext4 takes for itself.
func deviceSize(claim int64) int64 {
	claim = max(claim, 32*mib)
	return (claim+claim/25+journalSize)/(4*mib)*(4*mib) + 12*mib
}
