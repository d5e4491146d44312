// Package pool keeps volumes as subvolumes of btrfs, which makes each thin, limits its size and takes its snapshots.
// A pool is one such file system: a second disk, or a file on the data partition.
package pool

import "time"

const (
	// leastSize is about the smallest that btrfs can be made in.
	leastSize = 160 << 20
	// leastStep spares the disk changes that gain nothing, and largestShrink keeps one short, since nothing can grow meanwhile.
	leastStep, largestShrink = 16 << 20, 1 << 30
	// ampleFree outlasts seconds of the fastest writing, and satisfies programs that look for free space as they start.
	ampleFree = 4 << 30
	// fastestWrite is in bytes a second.
	fastestWrite = 4 << 30
)

// Space is the size of a file system, and what can still be written to it.
type Space struct{ Size, Free int64 }

// floor is what the pool leaves of a partition, for images and logs.
func (partition Space) floor() int64 { return min(max(partition.Size/16, 256<<20), 4<<30) }

// room is what volumes can still take of the pool in a file, and of the partition around it.
func room(pool, partition Space) int64 { return max(0, pool.Free+partition.Free-partition.floor()) }

// nextSize returns the size that the file should have.
//
// All of its blocks are allocated, since btrfs would turn read-only for every volume if one write to a hole failed.
// So it is kept thin by growing ahead of the volumes, and by giving back what the partition needs more.
func nextSize(pool, partition Space) int64 {
	left := room(pool, partition)
	wanted := min(max(left/2, min(left, 256<<20)), max(ampleFree, (pool.Size-pool.Free)/3))
	switch change := (wanted - pool.Free) / leastStep * leastStep; {
	case change > 0 && pool.Free < wanted/4*3:
		return pool.Size + change
	case -change > max(wanted/2, 4*leastStep) && pool.Free > left/2:
		return max(pool.Size-min(-change, largestShrink), leastSize)
	}
	return pool.Size
}

// nextLook returns how long the file can go unwatched.
func nextLook(pool Space) time.Duration {
	return max(time.Duration(min(pool.Free, fastestWrite)*1000/fastestWrite)*time.Millisecond, 200*time.Millisecond)
}
