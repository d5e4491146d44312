// Package storage runs local-path-provisioner on the leader while a volume is to be made or
// deleted, and reports the volumes that their nodes no longer have.
package storage

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodeinit/nodeinit/pkg/internal/cluster"
	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/peer"
)

// Provisioner is upstream's name, so that another installation can take the volumes over.
const Provisioner = "rancher.io/local-path"

// volume is what is kept of a PersistentVolume. It is zero for that of another provisioner.
type volume struct {
	claim        corev1.ObjectReference
	node, folder string
	// released volumes have lost their claim, and doomed ones are to be deleted for that.
	released, doomed bool
}

func keepOfVolume(pv corev1.PersistentVolume) (v volume) {
	if pv.Annotations["pv.kubernetes.io/provisioned-by"] != Provisioner {
		return v
	}
	v.node, v.released = pv.Annotations["local.path.provisioner/selected-node"], pv.Status.Phase == corev1.VolumeReleased
	v.doomed = v.released && pv.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimDelete
	if pv.Spec.Local != nil && pv.Spec.ClaimRef != nil {
		v.folder, v.claim = pv.Spec.Local.Path, *pv.Spec.ClaimRef
	}
	return v
}

// awaitsVolume is true once a claim's pod has a node.
func awaitsVolume(claim corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName == "" && claim.Annotations["volume.kubernetes.io/storage-provisioner"] == Provisioner
}

func hasWork(waiting []bool, volumes []volume) bool {
	return slices.Contains(waiting, true) || slices.ContainsFunc(volumes, func(v volume) bool { return v.doomed })
}

// mark is enough of a folder's name to tell a node's volumes apart, and keeps its report small.
func mark(folder string) string { return fmt.Sprintf("%.12s", path.Base(folder)) }

// lost returns a warning for each claim whose data is gone. A node that is only silent has lost nothing.
func lost(volumes []volume, nodes []peer.Sighting) (all []kube.Warning) {
	for _, v := range volumes {
		if v.released || path.Dir(v.folder) != cluster.VolumesDir {
			continue
		}
		why := v.node + " is no longer in the cluster"
		if i := slices.IndexFunc(nodes, func(n peer.Sighting) bool { return n.Name == v.node }); i >= 0 {
			// With a worker seed, a machine that is flashed again comes back under another name.
			now := slices.IndexFunc(nodes, func(n peer.Sighting) bool { return n.Live() && n.Hardware.Matches(nodes[i].Hardware) })
			if nodes[i].Live() {
				now = i
			}
			if now < 0 || slices.Contains(nodes[now].Volumes, mark(v.folder)) {
				continue
			}
			why = v.node + " no longer has " + v.folder
		}
		all = append(all, kube.Warning{About: v.claim, Reason: "VolumeLost", Message: fmt.Sprintf("the volume of the claim %s/%s is lost: %s", v.claim.Namespace, v.claim.Name, why)})
	}
	return all
}
