package databackup

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/config"
	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

const (
	// settleTime lets an application fill a new volume before its first copy, which has to last a whole period.
	settleTime = 10 * time.Minute
	// rebootTime is how long a silent machine, which may have a volume or its copies, is waited for.
	rebootTime = 15 * time.Minute
)

var errAlone = errors.New("the seed names no S3 bucket, and there is no other machine to keep a copy")

// survey is what the places hold.
type survey struct {
	places []place
	// repositories are in the order of their latest snapshots.
	repositories []located
	// unread is by place. silent are the nodes that may have copies too.
	unread map[string]error
	silent []string
}

func (s survey) problems() (texts []string) {
	for _, name := range slices.Sorted(maps.Keys(s.unread)) {
		texts = append(texts, fmt.Sprintf("%s: %v", name, s.unread[name]))
	}
	return texts
}

// with returns the survey after a repository has changed.
func (s survey) with(changed located) survey {
	s.repositories = append(s.without(changed).repositories, changed)
	return s
}

func (s survey) without(removed located) survey {
	s.repositories = slices.DeleteFunc(slices.Clone(s.repositories), removed.is)
	return s
}

func (l located) is(other located) bool {
	return l.Name == other.Name && l.place.name == other.place.name && l.place.path == other.place.path
}

// view is all that the schedule depends on.
type view struct {
	// began is when this node became the leader.
	now, began time.Time
	policy     config.Backup
	items      []item
	nodes      []wire.PeerStatus
	survey
	// nameOf gives an item's repository under the present token.
	nameOf func(subject) string
}

// protects is false of a place that does not answer, or would be lost with the item.
func (v view) protects(p place, it item) bool {
	_, live := liveNode(v.nodes, p.node)
	return p.node == "" || live && p.node != it.source()
}

// suits is true of a place that the item's next copy may go to.
func (v view) suits(p place, it item) bool {
	return v.protects(p, it) && (p.node == "") == (v.policy.S3 != nil)
}

// current returns the repository that takes the item's next copy, if it has one.
func (v view) current(it item) (located, bool) {
	name := v.nameOf(it.subject)
	for _, l := range slices.Backward(v.repositories) {
		if l.Name == name && v.suits(l.place, it) {
			return l, true
		}
	}
	return located{}, false
}

// lastCopy is zero if the item has none that would outlast its machine.
func (v view) lastCopy(it item) (last snapshot) {
	for _, l := range v.repositories {
		if l.key() == it.key() && v.protects(l.place, it) && l.latest().ID != "" {
			last = l.latest()
		}
	}
	return last
}

// isSpread is true of an image that several machines have, where there is no better place than another machine.
func (v view) isSpread(it item) bool { return len(it.holders) > 1 && v.policy.S3 == nil }

func (v view) isRebooting(n wire.PeerStatus) bool {
	return !n.Live() && v.now.Sub(n.LostAt) < min(rebootTime, v.policy.Every)
}

// isDue takes a copy from the future for an old one, since either clock was wrong.
func (v view) isDue(it item) bool {
	l, exists := v.current(it)
	switch last := l.latest(); {
	case it.excluded != "", v.policy.Every <= 0, v.isSpread(it), it.source() == "":
		return false
	case slices.ContainsFunc(v.nodes, func(n wire.PeerStatus) bool {
		return v.isRebooting(n) && (n.Name == it.Node || !exists && v.policy.S3 == nil)
	}):
		return false
	case last.ID == "":
		return v.now.Sub(it.made).Abs() >= min(settleTime, v.policy.Every)
	default:
		return it.Folder != "" && v.now.Sub(last.Taken).Abs() >= v.policy.Every
	}
}

// isUpToDate is true of an item whose copy for this period is where it belongs.
func (v view) isUpToDate(it item) bool {
	l, _ := v.current(it)
	last := l.latest()
	return last.ID != "" && (it.Folder == "" || v.now.Sub(last.Taken).Abs() < v.policy.Every)
}

func (v view) isAlone(it item) bool {
	return v.policy.S3 == nil && !slices.ContainsFunc(v.nodes, func(n wire.PeerStatus) bool { return n.Name != it.source() && !n.IsEdge() })
}

// choosePlace returns the place for a new repository: the bucket, or the other machine with the most room.
// A mirror's second machine is the last resort, since the backup is for when both copies are lost.
func (v view) choosePlace(it item, size int64) (place, error) {
	places := slices.DeleteFunc(slices.Clone(v.places), func(p place) bool { return !v.suits(p, it) || p.node != "" && p.free <= size })
	if apart := slices.DeleteFunc(slices.Clone(places), func(p place) bool { return slices.Contains(it.mirrors, p.node) }); len(apart) > 0 {
		places = apart
	}
	switch {
	case len(places) > 0:
		return slices.MaxFunc(places, func(a, b place) int { return cmp.Or(cmp.Compare(a.free, b.free), cmp.Compare(b.name, a.name)) }), nil
	case v.policy.S3 != nil:
		return place{}, fmt.Errorf("%s: %w", bucketPlace, cmp.Or(v.unread[bucketPlace], errors.New("it was not read")))
	}
	return place{}, errors.New("no other machine that answers has room for a copy")
}

// fate is what becomes of a repository.
type fate int

const (
	stays fate = iota
	// missed is for one whose subject is gone, once in each period.
	missed
	expires
)

// fateOf keeps a deleted claim's copies for as many periods as a live one's. It counts those, since a clock can jump by years.
func (v view) fateOf(l located) fate {
	i := slices.IndexFunc(v.items, func(it item) bool { return it.key() == l.key() })
	if v.policy.Every <= 0 {
		return stays
	}
	if i >= 0 && v.items[i].excluded == "" {
		current, _ := v.current(v.items[i])
		enough := len(current.Snapshots) >= v.policy.Keep || len(current.Snapshots) > 0 && (l.Folder == "" || len(l.Snapshots) == 0)
		if enough && !current.is(l) {
			return expires
		}
		return stays
	}
	switch {
	case v.now.Sub(l.MissedAt).Abs() < v.policy.Every:
		return stays
	case l.Missed >= v.policy.Keep:
		return expires
	}
	return missed
}

func leftOut(it item) api.Uncopied {
	return api.Uncopied{What: it.String(), Why: it.excluded, OnPurpose: true}
}

// uncopied lists what would be lost with its machine. The failures are by the items' keys.
func (v view) uncopied(failures map[string]error) (all []api.Uncopied) {
	for _, it := range v.items {
		why := "no copy can be reached; one is due soon"
		switch {
		case it.excluded != "":
			all = append(all, leftOut(it))
			continue
		case it.idle || len(it.holders) > 1 || v.lastCopy(it).ID != "":
			continue
		case v.policy.Every <= 0:
			why = "scheduled backups are off"
		case v.isAlone(it):
			why = errAlone.Error()
		case failures[it.key()] != nil:
			why = failures[it.key()].Error()
		}
		all = append(all, api.Uncopied{What: it.String(), Why: health.Printable(why)})
	}
	return all
}

// failing names the first item whose last backup failed.
func (v view) failing(failures map[string]error) health.Condition {
	failed := slices.DeleteFunc(slices.Clone(v.items), func(it item) bool { return failures[it.key()] == nil || it.excluded != "" || v.isSpread(it) })
	if len(failed) == 0 || v.policy.Every <= 0 {
		return health.Condition{}
	}
	return health.Condition{
		Code: health.BackupFailing, Cause: health.Printable(fmt.Sprintf("cannot back up the %s: %.600v%s", failed[0], failures[failed[0].key()], andMore(len(failed)))),
		Remedy: "It is tried again. If there is no room, name an S3 bucket under `backup`, or give the claim the annotation " + optOut + "=disabled.",
	}
}

// unprotected returns how long a volume has gone without a backup. It is false for one of which none is expected.
func (v view) unprotected(it item) (time.Duration, bool) {
	if it.Folder == "" || it.excluded != "" || v.policy.Every <= 0 || v.isAlone(it) {
		return 0, false
	}
	if last := v.lastCopy(it); last.ID != "" {
		return v.now.Sub(last.Taken), true
	}
	// After an upgrade, or while the copy's machine reboots, nothing has been missed yet.
	return v.now.Sub(slices.MaxFunc([]time.Time{it.made, v.began}, time.Time.Compare)), !slices.ContainsFunc(v.nodes, v.isRebooting)
}

// longestUnprotected is the most that any volume has gone without a backup.
func (v view) longestUnprotected() (longest time.Duration, found bool) {
	for _, it := range v.items {
		if age, expected := v.unprotected(it); expected {
			longest, found = max(longest, age), true
		}
	}
	return longest, found
}

// old names the first volume that has missed a whole period, for whatever reason.
func (v view) old() health.Condition {
	var causes []string
	for _, it := range v.items {
		if age, expected := v.unprotected(it); !expected || age <= v.policy.Every+max(v.policy.Every, time.Minute) {
			continue
		}
		if last := v.lastCopy(it); last.ID == "" {
			causes = append(causes, fmt.Sprintf("the %s has no backup that can be reached", it))
		} else {
			causes = append(causes, fmt.Sprintf("the last backup of the %s is from %s", it, last.Taken.Format("2006-01-02 15:04 MST")))
		}
	}
	if len(causes) == 0 {
		return health.Condition{}
	}
	return health.Condition{
		Code: health.BackupOld, Cause: health.Printable(causes[0] + andMore(len(causes))),
		Remedy: "If `BackupFailing` names no cause, backups take longer than `backup.every`, or a machine is off. `nodeinit backup -o FILE` takes one now.",
	}
}

func andMore(all int) string {
	if all == 1 {
		return ""
	}
	return fmt.Sprintf(" (and %d more)", all-1)
}
