package databackup

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodeinit/nodeinit/pkg/internal/addon/storage"
	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/images/platform"
	"github.com/nodeinit/nodeinit/pkg/internal/wire"
)

// optOut is the annotation or label by which a claim stays out of all backups.
const optOut = "nodeinit.internal/backup"

// item is a volume or an imported image that the cluster has now.
type item struct {
	subject
	// volume is the PersistentVolume, and limit its enforced size.
	volume string
	limit  int64
	made   time.Time
	// holders are the nodes that answer and have an image.
	holders []string
	// mirrors are the nodes with a copy of a mirrored volume.
	mirrors []string
	// excluded is why no backup is taken, if none is.
	excluded string
	// idle is true of an image's platform that no machine has. Nothing can be copied and nothing needs it, but its copies stay.
	idle bool
}

func isOff(value string) bool {
	return slices.Contains([]string{"disabled", "false", "off", "no"}, strings.ToLower(strings.TrimSpace(value)))
}

// itemsOf leaves out a claim that belongs to a pod, which is scratch space. Images come first.
func itemsOf(volumes []corev1.PersistentVolume, claims []corev1.PersistentVolumeClaim, images []wire.SharedImage, nodes []wire.PeerStatus) (items []item) {
	for _, image := range images {
		for _, kind := range slices.Sorted(maps.Keys(image.Targets)) {
			if image.Imported {
				items = append(items, imageItem(image, kind, nodes))
			}
		}
	}
	byUID := map[types.UID]*corev1.PersistentVolumeClaim{}
	for i := range claims {
		byUID[claims[i].UID] = &claims[i]
	}
	for _, pv := range volumes {
		var pvc *corev1.PersistentVolumeClaim
		if pv.Spec.ClaimRef != nil {
			pvc = byUID[pv.Spec.ClaimRef.UID]
		}
		local, ours := storage.LocalOf(pv, pvc)
		for _, home := range local.Homes {
			if _, live := liveNode(nodes, home); live {
				local.Node = home
			}
		}
		it := item{subject: subject{Folder: local.Folder, Claim: local.Claim, Node: local.Node}, volume: local.Volume, limit: local.Limit, mirrors: local.Mirrors, made: pv.CreationTimestamp.Time}
		switch {
		case pvc != nil && metav1.GetControllerOf(pvc) != nil && metav1.GetControllerOf(pvc).Kind == "Pod":
			continue
		case !ours && pvc != nil && (pv.Spec.Local != nil || pv.Spec.HostPath != nil):
			it = item{subject: subject{Folder: "/" + pv.Name, Claim: cluster.Claim{Namespace: pvc.Namespace, Name: pvc.Name}}, excluded: "its volume is a folder that nodeinit has not made"}
		case !ours:
			continue
		case isOff(local.Claim.Annotations[optOut]) || isOff(local.Claim.Labels[optOut]):
			it.excluded = "it has opted out with " + optOut
		}
		items = append(items, it)
	}
	return items
}

// imageItem lists the holders with the full token first, since a worker could spoil the backup.
func imageItem(image wire.SharedImage, kind platform.Platform, nodes []wire.PeerStatus) item {
	_, arch := kind.Split()
	holders := slices.SortedStableFunc(slices.Values(image.Holders[kind]), func(a, b string) int {
		one, _ := liveNode(nodes, a)
		other, _ := liveNode(nodes, b)
		return cluster.TrueFirst(one.Full, other.Full)
	})
	idle := !slices.ContainsFunc(nodes, func(n wire.PeerStatus) bool { return n.Arch == arch })
	return item{subject: subject{Image: image.Name, Platform: kind, Target: image.Targets[kind]}, holders: holders, idle: idle}
}

// source is the node that can read the item. It is empty for an image that none has.
func (i item) source() string {
	if len(i.holders) > 0 {
		return i.holders[0]
	}
	return i.Node
}

func liveNode(nodes []wire.PeerStatus, name string) (wire.PeerStatus, bool) {
	if i := slices.IndexFunc(nodes, func(n wire.PeerStatus) bool { return n.Name == name && n.Live() }); i >= 0 {
		return nodes[i], true
	}
	return wire.PeerStatus{}, false
}
