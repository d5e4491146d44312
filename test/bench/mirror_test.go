//go:build bench && linux

package bench

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// plainDRBD is DRBD with its default settings: 255 on a disk of its own, and 254 on a thin file in the pool. It takes the two addresses.
const plainDRBD = `plain() {
	drbdmeta --force $1 v08 $2 internal create-md
	drbdsetup new-resource plain$1; drbdsetup new-minor plain$1 $1 0; drbdsetup attach $1 $2 $2 internal
	drbdsetup connect plain$1 $own:7$1 $peer:7$1 --protocol=C
}
own=$1 peer=$2 file=$(findmnt -fno TARGET $(realpath /dev/disk/by-id/virtio-POOL))/plain
plain 255 /dev/disk/by-id/virtio-PLAIN
truncate -s 4G $file; plain 254 $(losetup --find --show --direct-io=on $file)`

// useClaims runs a pod with so many claims of a class, and returns its node.
func useClaims(c *labtest.Cluster, name, class string, count int, more string) string {
	var claims, mounts []string
	for i := range count {
		claims = append(claims, fmt.Sprintf("{metadata: {name: v%d}, spec: {storageClassName: %s, accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}}", i, class))
		mounts = append(mounts, fmt.Sprintf("{name: v%d, mountPath: /v%[1]d}", i))
	}
	c.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: %[1]s, namespace: default}, spec: {selector: {matchLabels: {app: %[1]s}}, volumeClaimTemplates: [%s],
		template: {metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, image: %[3]s, command: [sleep, inf], volumeMounts: [%s]}], %s}}}}`,
		name, strings.Join(claims, ","), labtest.Toolbox, strings.Join(mounts, ","), more))
	c.WaitPod(name + "-0")
	c.WaitStatus("all are in sync", func(s api.Status) error {
		return labtest.Same(slices.ContainsFunc(s.Mirrors, func(m api.Mirror) bool { return m.State != api.MirrorInSync }), false)
	})
	return c.Kubectl("get", "pod", name+"-0", "-o", "jsonpath={.spec.nodeName}")
}

// heldMemory is what the kernel and the daemon hold and cannot drop, in bytes.
func heldMemory(t *testing.T, c *labtest.Cluster, vm string) float64 {
	var readings []float64
	for range 5 {
		// DRBD's buffers and bitmaps are plain pages, which no line counts. So it is what all other lines leave over.
		kib, err := strconv.ParseFloat(c.Exec(vm, "sh", "-c", `sync; echo 3 >/proc/sys/vm/drop_caches; sleep 2
			eval "$(sed -nE 's/^(\w+):\s+([0-9]+) kB/\1=\2/p' /proc/$(systemctl show -P MainPID nodeinit)/status /proc/meminfo)"
			listed=$((($(sed -n 's/^ *count: */+/p' /proc/zoneinfo | tr -d '\n')) * 4)) # Free pages that each processor keeps.
			echo $((MemTotal - MemFree - listed - Buffers - Cached - SReclaimable - AnonPages + RssAnon))`), 64)
		labtest.Must(t, err)
		readings = append(readings, kib*1024)
	}
	return median(readings)
}

func TestMirror(t *testing.T) {
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1", "backup=off"))
	vms := c.Add("qemu,qemu", labtest.LeaveOff(), labtest.Set("role=worker", "disks=[{match: {serial: POOL}}]"))
	for _, vm := range vms {
		for _, serial := range []string{"POOL", "PLAIN"} {
			path, err := c.Lab.SecondDisk(vm, serial)
			labtest.Must(t, err)
			labtest.Must(t, os.WriteFile(path, nil, 0o600))
			labtest.Must(t, os.Truncate(path, 4<<30))
		}
	}
	c.On(lab.SameAddress, vms...)
	c.WaitReady()
	c.Kubectl("cordon", "n1")
	user, other := vms[0], vms[1]
	prefer := "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100, preference: {matchFields: [{key: metadata.name, operator: In, values: [" + user + "]}]}}]}}"

	// The node without the pods shows what the copies alone cost.
	none := heldMemory(t, c, other)
	labtest.Equal(t, "the pod's node", useClaims(c, "one", "mirrored", 1, prefer), user)
	one := heldMemory(t, c, other)
	labtest.Equal(t, "the pod's node", useClaims(c, "three", "mirrored", 3, prefer), user)
	each := (heldMemory(t, c, other) - one) / 3
	record(t, figure{name: "mirrorMemory.volume", unit: "MB", atMost: 40}, ours, each/megabyte)
	record(t, figure{name: "mirrorMemory.node", unit: "MB", atMost: 20}, ours, (one-none-each)/megabyte)

	labtest.Equal(t, "the pod's node", useClaims(c, "local", "local-path", 1, prefer), user)
	for i, vm := range vms {
		c.Exec(vm, "sh", "-ec", plainDRBD, "sh", c.Node(vm).Address, c.Node(vms[1-i]).Address)
	}
	for _, minor := range []string{"254", "255"} {
		c.WaitExec(user, "drbdsetup cstate "+minor+" | grep -x Connected")
		c.Exec(user, "sh", "-ec", `drbdsetup new-current-uuid $0 --clear-bitmap; drbdsetup primary $0
			mkfs.ext4 -q -E nodiscard,assume_storage_prezeroed=1 /dev/drbd$0; mount --mkdir -o noatime /dev/drbd$0 /run/plain$0`, minor)
	}
	folderOf := func(claim string) string {
		volume := c.Kubectl("get", "pvc", claim, "-o", "jsonpath={.spec.volumeName}")
		return c.Exec(user, "sh", "-c", "echo /var/lib/kubelet/pods/*/volumes/*/"+volume+"/mount")
	}
	mirrored, local := folderOf("v0-one-0"), folderOf("v0-local-0")
	// Each overwrites a file in place, as a database does its log.
	const writes = 1000
	rate := func(dir string) float64 {
		c.Exec(user, "dd", "if=/dev/urandom", "of="+dir+"/log", "bs=1M", "count=8", "conv=fsync,notrunc")
		began := time.Now()
		c.Exec(user, "dd", "if=/dev/zero", "of="+dir+"/log", "bs=8k", fmt.Sprint("count=", writes), "oflag=dsync", "conv=notrunc")
		return writes / time.Since(began).Seconds()
	}
	for range 5 {
		own := rate(mirrored)
		record(t, mirroredWrites, ours, own)
		record(t, mirroredWrites, peer, rate("/run/plain255"))
		record(t, mirroredPoolWrites, ours, own)
		record(t, mirroredPoolWrites, peer, rate("/run/plain254"))
		record(t, figure{name: "localWrites", unit: "writes/s"}, ours, rate(local))
	}

	before := heldMemory(t, c, other)
	c.Exec(user, "systemd-run", "--unit=load", "dd", "if=/dev/zero", "of="+mirrored+"/load", "bs=4M", "count=500", "oflag=direct")
	loaded := heldMemory(t, c, other)
	c.Exec(user, "systemctl", "stop", "load") // It fails if the load has ended before the readings.
	record(t, figure{name: "mirrorMemory.load", unit: "MB", atMost: 40}, ours, (loaded-before)/megabyte)
}
