// Package pool keeps volumes as subvolumes of btrfs, which makes each thin, limits its size and takes its snapshots.
// A pool is one such file system: a second disk, or a file on the data partition.
package pool

import "time"

// LeastLimit leaves a tiny claim the room that btrfs sets aside for each change.
const LeastLimit = 32 << 20

const (
	// leastSize is the smallest that btrfs lets itself be resized to.
	leastSize = 256 << 20
	// leastStep spares the disk changes that gain nothing, and largestShrink keeps one short, since nothing can grow meanwhile.
	leastStep, largestShrink = 16 << 20, 1 << 30
	// ampleFree outlasts seconds of the fastest writing, and satisfies programs that look for free space as they start.
	ampleFree = 4 << 30
	// fastestWrite is in bytes a second.
	fastestWrite            = 8 << 30
	burstTime, shortestLook = 20 * time.Second, 200 * time.Millisecond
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
// Growing waits for the disk, so a burst gets all that it may need in one step.
func nextSize(pool, partition Space, burst int64) int64 {
	left := room(pool, partition)
	wanted := max(min(left/2, max(ampleFree, (pool.Size-pool.Free)/3)), min(left, max(burst, 256<<20)))
	switch change := (wanted - pool.Free) / leastStep * leastStep; {
	case change > 0 && pool.Free < wanted/4*3:
		return pool.Size + change
	case -change > max(wanted/2, 4*leastStep) && pool.Free > left/2:
		return max(pool.Size-min(-change, largestShrink), leastSize)
	}
	return pool.Size
}

// gauge follows how fast a pool fills.
type gauge struct {
	used         int64
	at, peakedAt time.Time
	// burst is what would come in burstTime, at the highest rate of the last burstTime.
	burst int64
}

func (g gauge) after(pool Space, now time.Time) gauge {
	next := gauge{used: pool.Size - pool.Free, at: now, peakedAt: g.peakedAt, burst: g.burst}
	elapsed := max(now.Sub(g.at), shortestLook)
	if burst := int64(float64(next.used-g.used) * burstTime.Seconds() / elapsed.Seconds()); burst >= g.burst || now.Sub(g.peakedAt) > burstTime {
		next.burst, next.peakedAt = max(0, burst), now
	}
	return next
}

// nextLook returns how long the file can go unwatched.
func nextLook(pool Space) time.Duration {
	return max(time.Duration(min(pool.Free, fastestWrite)*1000/fastestWrite)*time.Millisecond, shortestLook)
}
