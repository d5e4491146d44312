package component

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kubeletv1 "k8s.io/kubelet/config/v1beta1"

	"github.com/nodeinit/nodeinit/pkg/internal/kube"
	"github.com/nodeinit/nodeinit/pkg/internal/machine/units"
)

// A disk is full below either of these.
const (
	// DiskFloor is two of etcd's log segments.
	DiskFloor         = 128 << 20
	InodeFloorPercent = 1
)

// Reserve is what the scheduler may not give to pods.
type Reserve struct {
	Memory   int64 `json:"memory"`
	MilliCPU int64 `json:"milliCPU"`
}

// Limits keep a node's pods from starving the node.
type Limits struct {
	Reserve Reserve
	// MemoryFloor is how little may be left before the kubelet evicts a pod.
	MemoryFloor int64
	// SystemTasks are kept from all pods together, and PodTasks are allowed to each. A thread is a task too.
	SystemTasks, PodTasks int64
	// DiskFull says that the disk is full already.
	DiskFull bool
}

// addConfig completes the kubelet's configuration, adds it to the unit and returns its path.
func (l Limits) addConfig(s *units.Spec, c kubeletv1.KubeletConfiguration, taints []corev1.Taint) string {
	number := func(n int64) string { return strconv.FormatInt(n, 10) }
	c.SystemReserved = map[string]string{"memory": number(l.Reserve.Memory), "cpu": number(l.Reserve.MilliCPU) + "m", "pid": number(l.SystemTasks)}
	c.PodPidsLimit = &l.PodTasks
	c.EvictionHard = map[string]string{"memory.available": number(l.MemoryFloor)}
	c.EvictionPressureTransitionPeriod = metav1.Duration{Duration: 30 * time.Second}
	// This part restarts the kubelet when it changes. What follows must not.
	s.Add("lasting-config.json", kube.Encode(c))
	c.RegisterWithTaints = append(taints, c.RegisterWithTaints...)

	// A kubelet that starts under DiskPressure fails every pod that its node has, so that one is not told of the disk.
	if !l.DiskFull {
		// The grace never ends. The kubelet cannot see who fills a volume, and would evict all pods in turn.
		const never = "876000h"
		c.EvictionSoft = map[string]string{"nodefs.available": number(DiskFloor), "nodefs.inodesFree": number(InodeFloorPercent) + "%"}
		c.EvictionSoftGracePeriod = map[string]string{"nodefs.available": never, "nodefs.inodesFree": never}
	}
	return s.AddLive("config.json", kube.Encode(c))
}
