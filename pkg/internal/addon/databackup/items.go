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
	holders  []string
	optedOut bool
}

func isOff(value string) bool {
	return slices.Contains([]string{"disabled", "false", "off", "no"}, strings.ToLower(strings.TrimSpace(value)))
}

// itemsOf leaves out a claim that belongs to a pod, which is scratch space. Images come first.
func itemsOf(volumes []corev1.PersistentVolume, claims []corev1.PersistentVolumeClaim, images []wire.SharedImage) (items []item) {
	for _, image := range images {
		for _, kind := range slices.Sorted(maps.Keys(image.Targets)) {
			if image.Imported {
				items = append(items, item{subject: subject{Image: image.Name, Platform: kind, Target: image.Targets[kind]}, holders: image.Holders[kind]})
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
		if !ours || pvc != nil && metav1.GetControllerOf(pvc) != nil && metav1.GetControllerOf(pvc).Kind == "Pod" {
			continue
		}
		items = append(items, item{
			subject: subject{Folder: local.Folder, Claim: local.Claim, Node: local.Node}, volume: local.Volume, limit: local.Limit, made: pv.CreationTimestamp.Time,
			optedOut: isOff(local.Claim.Annotations[optOut]) || isOff(local.Claim.Labels[optOut]),
		})
	}
	return items
}

// source is the node that can read the item. It is empty for an image that none has.
func (i item) source() string {
	if len(i.holders) > 0 {
		return i.holders[0]
	}
	return i.Node
}

// isIdle is true of an image's platform that no machine has. Nothing can be copied, and nothing needs it.
func (i item) isIdle(nodes []wire.PeerStatus) bool {
	_, arch := i.Platform.Split()
	return i.Folder == "" && !slices.ContainsFunc(nodes, func(n wire.PeerStatus) bool { return n.Arch == arch })
}

func liveNode(nodes []wire.PeerStatus, name string) (wire.PeerStatus, bool) {
	if i := slices.IndexFunc(nodes, func(n wire.PeerStatus) bool { return n.Name == name && n.Live() }); i >= 0 {
		return nodes[i], true
	}
	return wire.PeerStatus{}, false
}
