package pressure

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/nodeinit/nodeinit/pkg/internal/base/health"
	"github.com/nodeinit/nodeinit/pkg/internal/kube/component"
)

// resource is what a disk can run out of.
type resource int

const (
	nothing resource = iota
	room
	inodes
)

// amount is some of each resource.
type amount struct{ bytes, inodes int64 }

func (a amount) of(r resource) int64 {
	if r == inodes {
		return a.inodes
	}
	return a.bytes
}

func (a amount) text(r resource) string {
	if r == inodes {
		return humanize.Comma(a.inodes) + " files"
	}
	return humanize.IBytes(uint64(a.bytes))
}

// disk is the state of the data partition.
type disk struct {
	// available is what pods may still take.
	size, available amount
	// freeBytes has the blocks that ext4 keeps for etcd too. It keeps no inodes.
	freeBytes int64
}

// lacks asks a quarter more of a disk that was full, so that it does not go back and forth.
func (d disk) lacks(wasFull bool) resource {
	floor := amount{component.DiskFloor, d.size.inodes * component.InodeFloorPercent / 100}
	if wasFull {
		floor = amount{floor.bytes / 4 * 5, floor.inodes * 5 / 4}
	}
	switch {
	case d.available.inodes < floor.inodes:
		return inodes
	case d.available.bytes < floor.bytes:
		return room
	}
	return nothing
}

// starved reports whether etcd's next file could fail. Only a privileged pod can bring that about with bytes.
func (d disk) starved() bool {
	return d.size.inodes > 0 && d.available.inodes < portion.inodes/2 || d.freeBytes < component.DiskFloor/2
}

// kind is how something that takes up the disk is deleted.
type kind int

const (
	// system is what the node needs. Nobody is told to delete it.
	system kind = iota
	folder
	claim
	// scratch is a pod's emptyDirs, logs and containers' own files.
	scratch
	images
	backups
	// volumes are all claims with an enforced size, which share one file.
	volumes
)

// user is something that takes up the disk.
type user struct {
	kind kind
	// name is a folder's path, or the name of a claim or pod.
	namespace, name string
	// uid is a pod's.
	uid string
}

// usage is what each user holds.
type usage map[user]amount

func (u user) String() string {
	switch u.kind {
	case claim:
		return "the claim " + u.namespace + "/" + u.name
	case scratch:
		return "the pod " + u.namespace + "/" + u.name
	case images:
		return "images"
	case backups:
		return "backups"
	case volumes:
		return "volumes"
	default:
		return u.name
	}
}

func (u user) remedy() string {
	switch u.kind {
	case claim:
		return fmt.Sprintf("Delete files in the claim %[2]s, or its pods and then `kubectl delete pvc -n %[1]s %[2]s`.", u.namespace, u.name)
	case scratch:
		return fmt.Sprintf("`kubectl delete pod -n %s %s` frees that pod's files and logs.", u.namespace, u.name)
	case images:
		return "`nodeinit image remove REF` frees an image that no pod uses."
	case backups:
		return "Keep fewer backups, with `backup.keep`."
	case volumes:
		return "`nodeinit volume list` shows the claims in which to delete files."
	default:
		return "Delete files in " + u.name + ", through a pod that mounts it or over SSH."
	}
}

// largest returns up to three users that hold enough to matter, the largest first.
func (held usage) largest(r resource, size amount) []user {
	users := slices.SortedFunc(maps.Keys(held), func(a, b user) int {
		return cmp.Or(cmp.Compare(held[b].of(r), held[a].of(r)), cmp.Compare(a.String(), b.String()))
	})
	users = slices.DeleteFunc(users, func(u user) bool { return u.kind == system || held[u].of(r) < size.of(r)/20 })
	return users[:min(len(users), 3)]
}

// fullDisk explains a disk that lacks r. The usage is nil until it has been counted.
func fullDisk(d disk, r resource, held usage) health.Condition {
	cause := fmt.Sprintf("the data partition (/var, %s) is full", d.size.text(room))
	if r == inodes {
		cause = fmt.Sprintf("the data partition (/var, %s) is out of inodes", d.size.text(inodes))
	}
	cause += ", so the node takes no new pods"
	var shares, remedies []string
	for _, u := range held.largest(r, d.size) {
		shares, remedies = append(shares, fmt.Sprintf("%s (%s)", u, held[u].text(r))), append(remedies, u.remedy())
	}
	if len(shares) == 0 {
		remedies = []string{"Delete the pods, claims or images that fill it."}
	} else {
		cause += "; most is held by " + strings.Join(shares, ", ")
	}
	return health.Condition{
		Code: health.DiskFull, Cause: health.Printable(cause),
		Remedy: health.Printable(strings.Join(remedies, " ")) + " Or give the machine a larger disk.",
	}
}
