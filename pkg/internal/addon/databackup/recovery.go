package databackup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// chosen is one snapshot of a repository.
type chosen struct {
	located
	snapshot snapshot
	// at is when it was taken, but no later than the next: the index has the true order, and a clock may have been wrong.
	at time.Time
}

// copiesWhere returns the snapshots of the repositories that match, the oldest first.
func copiesWhere(repositories []located, match func(located) bool) (all []chosen) {
	for _, l := range slices.DeleteFunc(slices.Clone(repositories), func(l located) bool { return !match(l) }) {
		own, next := make([]chosen, len(l.Snapshots)), l.latest().Taken
		for i, s := range slices.Backward(l.Snapshots) {
			if s.Taken.Before(next) {
				next = s.Taken
			}
			own[i] = chosen{l, s, next}
		}
		all = append(all, own...)
	}
	slices.SortStableFunc(all, func(a, b chosen) int { return a.at.Compare(b.at) })
	return all
}

// copyFor returns the first copy since the objects were backed up, or else the last before. So the newest objects get the
// newest data, though the two are not taken at once, and old objects get data of their time.
func copyFor(it item, repositories []located, objectsTaken time.Time) (chosen, bool) {
	all := copiesWhere(repositories, func(l located) bool { return l.key() == it.key() })
	if i := slices.IndexFunc(all, func(c chosen) bool { return !c.at.Before(objectsTaken) && c.at.Equal(c.snapshot.Taken) }); i >= 0 {
		return all[i], true
	}
	if len(all) == 0 {
		return chosen{}, false
	}
	return all[len(all)-1], true
}

// ruins is a cluster after the restore of its objects.
type ruins struct {
	items        []item
	repositories []located
	nodes        []wire.PeerStatus
	// has is the folders of each node that answers, and room what it has free.
	has  map[string]map[string]api.VolumeState
	room map[string]int64
	// objects are the Nodes, and pods those that mount each claim.
	objects []corev1.Node
	pods    map[string][]corev1.Pod
}

// step is what becomes of an item that no machine has.
type step struct {
	api.DataStep
	item item
	copy chosen
}

// plan never touches a volume that its node still has, since that is newer than any copy.
func (r ruins) plan(order api.DataOrder) (steps []step) {
	moving := map[string][]int{}
	for _, it := range r.items {
		// A mirrored volume is not lost while either of its machines may only be off. Even an outdated copy may be newer than the backup.
		for _, other := range it.mirrors {
			folders, answers := r.has[it.Node]
			_, has := folders[it.Folder]
			if _, otherAnswers := r.has[other]; answers && !has && !otherAnswers {
				it.Node = other
			}
		}
		old := r.node(it.Node)
		state, kept := r.has[it.Node][it.Folder]
		if it.idle || len(it.holders) > 0 || it.Folder != "" && it.Node == "" || kept && state != api.VolumeOffline && state != api.VolumeHeld {
			continue
		}
		next, found := step{DataStep: api.DataStep{What: it.String(), From: it.Node}, item: it}, false
		if next.copy, found = copyFor(it, r.repositories, order.Taken); found {
			next.Copy = next.copy.describe(next.copy.snapshot)
		}
		for _, other := range it.mirrors {
			if _, answers := r.has[other]; !answers && other != it.Node {
				next.Mirror = other
			}
		}
		switch _, answers := r.has[it.Node]; {
		case kept:
			next.Skipped = fmt.Sprintf("its data on %s is %s; to do without that, run `nodeinit volume restore` with --backup or --file", it.Node, state)
		case r.otherWith(it) != "":
			next.Skipped = fmt.Sprintf("%s has data of it, which may be newer; `nodeinit volume restore` takes that, or a backup with --backup or --file", r.otherWith(it))
		case !found && it.excluded != "":
			next.Skipped = it.excluded
		case !found && slices.ContainsFunc(r.nodes, func(n wire.PeerStatus) bool { return !n.Live() }) && !order.FromFile:
			next.Skipped = "no backup has a copy of it, unless that is on a machine that does not answer"
		case !found:
			next.Skipped = "no backup has a copy of it"
		case it.Folder == "":
			if next.To = r.firstWith(it); next.To == "" {
				next.Skipped = "no machine of that platform answers"
			}
		case answers:
			next.To = it.Node
		case old.IsEdge() || !order.DryRun && !slices.Contains(order.Gone, it.Node):
			next.Skipped = it.Node + " does not answer, and may still have it"
		case next.Mirror != "" && !order.DryRun && !slices.Contains(order.Gone, next.Mirror):
			next.Skipped = next.Mirror + " does not answer, and may still have it"
		default:
			moving[it.Node] = append(moving[it.Node], len(steps))
		}
		steps = append(steps, next)
	}
	r.place(steps, moving)
	return steps
}

func (r ruins) node(name string) wire.PeerStatus {
	if i := slices.IndexFunc(r.nodes, func(n wire.PeerStatus) bool { return n.Name == name }); i >= 0 {
		return r.nodes[i]
	}
	return wire.PeerStatus{}
}

// otherWith names a node that has the volume's data as an orphan, as when a second disk has come back under another name.
func (r ruins) otherWith(it item) string {
	for _, name := range slices.Sorted(maps.Keys(r.has)) {
		if _, has := r.has[name][it.Folder]; has {
			return name
		}
	}
	return ""
}

func (r ruins) firstWith(image item) string {
	_, arch := image.Platform.Split()
	if i := slices.IndexFunc(r.nodes, func(n wire.PeerStatus) bool { return n.Live() && n.Arch == arch && !n.IsEdge() }); i >= 0 {
		return r.nodes[i].Name
	}
	return ""
}

// place gives all volumes of a machine that is gone to one other, since a pod may use several.
// Those of different machines stay apart while there are enough, as the replicas of a database should.
func (r ruins) place(steps []step, moving map[string][]int) {
	room, taken := maps.Clone(r.room), map[string]bool{}
	for _, s := range steps {
		room[s.To], taken[s.To] = room[s.To]-s.Copy.Bytes, taken[s.To] || s.From != ""
	}
	for _, from := range slices.Sorted(maps.Keys(moving)) {
		var size int64
		var pods []corev1.Pod
		for _, i := range moving[from] {
			size, pods = size+steps[i].Copy.Bytes, append(pods, r.pods[steps[i].item.Claim.String()]...)
		}
		to := r.chooseNode(r.node(from).Arch, pods, size, room, taken)
		room[to], taken[to] = room[to]-size, true
		for _, i := range moving[from] {
			if steps[i].To = to; to == "" {
				steps[i].Failed = fmt.Sprintf("no machine that answers has room for the %s of %s's volumes", humanize.IBytes(uint64(size)), from)
			}
		}
	}
}

// chooseNode prefers a node that admits the pods, then the same architecture, which a database's files may depend on.
func (r ruins) chooseNode(arch string, pods []corev1.Pod, size int64, room map[string]int64, taken map[string]bool) string {
	homes := r.objects
	for _, pod := range pods {
		homes = kube.HomesFor(pod, homes, nil)
	}
	rank := func(n wire.PeerStatus) (score int) {
		admits := slices.ContainsFunc(homes, func(home corev1.Node) bool { return home.Name == n.Name })
		for _, good := range []bool{admits, n.Arch == arch, !taken[n.Name]} {
			if score *= 2; good {
				score++
			}
		}
		return score
	}
	fitting := slices.DeleteFunc(slices.Clone(r.nodes), func(n wire.PeerStatus) bool {
		_, answers := r.has[n.Name]
		return !answers || n.IsEdge() || room[n.Name] <= size
	})
	if len(fitting) == 0 {
		return ""
	}
	return slices.MaxFunc(fitting, func(a, b wire.PeerStatus) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(room[a.Name], room[b.Name]), cmp.Compare(b.Name, a.Name))
	}).Name
}

// planFetch chooses a claim's copy, and a node for it: the claim's own, where its pod's other volumes are, if that answers.
func (r ruins) planFetch(order api.FetchOrder) (from chosen, node string, _ error) {
	all := copiesWhere(r.repositories, func(l located) bool { return l.Folder != "" && l.Claim.String() == order.Claim })
	all = slices.DeleteFunc(all, func(c chosen) bool { return !strings.HasPrefix(c.snapshot.ID, order.ID) })
	if len(all) == 0 {
		return from, "", fmt.Errorf("there is no such backup of %s; see `nodeinit backup list`", order.Claim)
	}
	from = all[len(all)-1]
	home := from.Node
	for _, it := range r.items {
		if it.Claim.String() == order.Claim {
			home = it.Node
		}
	}
	node = cmp.Or(order.Node, home)
	if _, answers := r.has[node]; !answers && order.Node != "" {
		return from, "", fmt.Errorf("no node named %q answers", node)
	} else if !answers {
		node = r.chooseNode(r.node(home).Arch, r.pods[order.Claim], from.snapshot.Bytes, r.room, nil)
	}
	if node == "" {
		return from, "", fmt.Errorf("no machine that answers has room for %s", humanize.IBytes(uint64(from.snapshot.Bytes)))
	}
	return from, node, nil
}
