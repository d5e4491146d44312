// Package backup takes a cluster's backups on a schedule, and keeps the latest
// on each voter's disk and in an S3 bucket. Package archive has their format.
package backup

import (
	"slices"
	"time"
)

const (
	// settleTime lets a new voter, and a clock after a boot, come to rest.
	settleTime = time.Minute

	minRetry, maxRetry     = 5 * time.Second, 10 * time.Minute
	minReserve, maxReserve = 256 << 20, 4 << 30
	// maxCopiesReserve is the 4 GiB that the volumes' pool leaves of a large partition, and as much again for the pool to grow into.
	maxCopiesReserve = 8 << 30
)

// view is what the schedule depends on.
type view struct {
	// now is the wall clock, which may be wrong by years.
	now time.Time
	// voting is how long the node has been a voter since the daemon started.
	voting time.Duration
	// local is the backups on the disk.
	local []entry
	// running is how long the daemon has run, over all boots, since the newest was taken.
	running time.Duration
}

// untilDue returns how long to wait for the next backup; zero means now.
func untilDue(v view, every time.Duration) time.Duration {
	wait := min(settleTime, every) - v.voting
	if len(v.local) > 0 {
		wait = max(wait, every-v.age())
	}
	return max(wait, 0)
}

// age is that of the newest backup. It is the larger of two measures, as each can fall short:
// running time misses the time switched off, and the wall clock may go back.
func (v view) age() time.Duration {
	// A name drops the fraction of a second.
	return max(v.running, v.now.Sub(newest(v.local).taken.Add(time.Second)), 0)
}

// expired returns the backups beyond the newest keep. The newest is never among them.
func expired(all []entry, keep int) []entry {
	return all[:max(0, len(all)-max(keep, 1))]
}

// shouldUpload reports whether a leader sends its newest backup to the bucket.
// One that it took as the leader always goes. One from before goes only to fill
// a gap, or each change of leader would push a day of history out.
func shouldUpload(own entry, takenAsLeader bool, remote []entry, every time.Duration) bool {
	if slices.ContainsFunc(remote, func(e entry) bool { return e.id == own.id && e.taken.Equal(own.taken) }) {
		return false
	}
	return takenAsLeader || len(remote) == 0 || own.taken.Sub(newest(remote).taken) >= every/2
}

// retryAfter returns the pause after so many failures in a row.
func retryAfter(failures int, every time.Duration) time.Duration {
	return min(minRetry<<min(max(failures-1, 0), 10), maxRetry, every)
}

// space is a file system's size and free room, in bytes.
type space struct{ total, free int64 }

// reserve is the room that backups leave to etcd and the pods.
func (s space) reserve() int64 { return min(max(s.total/100*15, minReserve), maxReserve) }

// roomForCopies is what other machines' backups may take. They leave more, since the node's own volumes need room too.
func (s space) roomForCopies() int64 {
	return max(0, s.free-min(max(s.total/100*15, minReserve), maxCopiesReserve))
}

func (s space) fits(size int64) bool { return s.free-size >= s.reserve() }
