//go:build e2e && linux

package data

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

// upWithHolders returns a cluster whose pods all go to two VMs, since a container has no DRBD. n1 is its control plane.
func upWithHolders(t *testing.T, options ...labtest.Option) (_ *labtest.Cluster, vms []string) {
	c := labtest.Up(t, "1", append(options, labtest.Set("controlPlanes=1"))...)
	vms = c.Add("qemu,qemu", append(options, labtest.Set("role=worker"))...)
	c.Kubectl("cordon", "n1")
	return c, vms
}

func waitMirror(c *labtest.Cluster, claim string, state api.MirrorState) (found api.Mirror) {
	c.WaitStatus(claim+" is "+string(state), func(s api.Status) error {
		for _, found = range s.Mirrors {
			if found.Claim == claim && found.State == state {
				return nil
			}
		}
		return fmt.Errorf("the mirrors are %+v", s.Mirrors)
	})
	return found
}

// sides waits until a claim is in sync and in use, and returns the node that uses it and the other.
func sides(c *labtest.Cluster, claim string) (user, other string) {
	c.Eventually(claim+" is in use", func() error {
		copies := waitMirror(c, claim, api.MirrorInSync).Copies
		i := slices.IndexFunc(copies, func(own api.MirrorCopy) bool { return own.InUse })
		if i >= 0 {
			user, other = copies[i].Node, copies[1-i].Node
		}
		return labtest.Same(i >= 0, true)
	})
	return user, other
}

func mibOfCopies(t *testing.T, c *labtest.Cluster, claim string) (most int64) {
	for _, v := range decode[[]api.Volume](t, c.Nodeinit("volume", "list", "--json")) {
		if v.Claim == claim && v.State == api.VolumeInUse {
			most = max(most, v.Bytes>>20)
		}
	}
	return most
}

func TestAMirroredClaimDoesAllThatALocalOneDoes(t *testing.T) {
	const notes = "default/data-notes-0"
	c, vms := upWithHolders(t)
	for _, vm := range vms {
		c.Exec(vm, "sh", "-c", "! test -e /proc/drbd && ! nft list table inet nodeinit-mirrors")
	}

	labtest.Step(t, c, "a claim that cannot have two copies says why", func(_ *testing.T, c *labtest.Cluster) {
		notebookOf(c, "mirrored", "pinned", "50Mi", on(vms[0]))
		waitEvent(c, "pvc/data-pinned-0", vms[1]+": the pod could not run there")
		notebookOf(c, "mirrored", "boxed", "50Mi", on("n1")+"\n      tolerations: [{operator: Exists}]")
		waitEvent(c, "pvc/data-boxed-0", "its kernel has no DRBD")
		c.WaitKubectl("", "get", "pv", "-o", "name")
		c.Kubectl("delete", "statefulset/pinned", "statefulset/boxed", "pvc/data-pinned-0", "pvc/data-boxed-0")
	})

	labtest.Step(t, c, "it has a size, can grow, and is thin", func(t *testing.T, c *labtest.Cluster) {
		notebookOf(c, "mirrored", "notes", "40Mi", "securityContext: {runAsUser: 1000}")
		prints(c, "notes", "ls -A; echo kept >note && sync . note", "")
		_, err := try(c, "notes", write("big", 60))
		labtest.Fails(t, "a write past the size", err, "No space left")
		prints(c, "notes", "rm big && sync && "+write("big", 39)+" 2>/dev/null", "")
		c.Kubectl("patch", "pvc", "data-notes-0", "-p", `{"spec": {"resources": {"requests": {"storage": "3Gi"}}}}`)
		c.WaitKubectl("3Gi", "get", "pvc", "data-notes-0", "-o", "jsonpath={.status.capacity.storage}")
		_, err = try(c, "notes", write("more", 60))
		labtest.Must(t, err)
		prints(c, "notes", "rm big more && sync", "")
		c.Eventually("both copies give the room back", func() error { return labtest.Same(mibOfCopies(t, c, notes) < 50, true) })
	})

	labtest.Step(t, c, "its state shows", func(t *testing.T, c *labtest.Cluster) {
		user, _ := sides(c, notes)
		labtest.Equal(t, "the copies in the list", strings.Count(c.Nodeinit("volume", "list"), "in-sync"), 2)
		said, _ := c.TryNodeinit("doctor")
		labtest.Contains(t, "the doctor", said, user+" (in use)")
		c.WaitExec("n1", `curl -s localhost:9748/metrics | grep -xF 'nodeinit_mirror_state{claim="`+notes+`",state="in-sync"} 1'`)
	})

	labtest.Step(t, c, "only the other holder reaches it", func(t *testing.T, c *labtest.Cluster) {
		user, other := sides(c, notes)
		for _, node := range []string{user, other} {
			// While it is connected DRBD does not listen, so without the rules a call would be refused at once.
			call := "timeout 4 nc " + c.Node(node).Address + " 9800; [ $? -gt 123 ]"
			_, err := try(c, "notes", call)
			labtest.Must(t, err)
			_, err = c.TryExec("n1", "curl", "-m", "3", c.Node(node).Address+":9800")
			labtest.Fails(t, "a call from another machine", err, "timed out")
		}
	})

	labtest.Step(t, c, "it outlasts the daemon, and follows a drain", func(t *testing.T, c *labtest.Cluster) {
		user, other := sides(c, notes)
		c.Exec(user, "systemctl", "kill", "--signal=KILL", "nodeinit")
		prints(c, "notes", "echo moved >other", "")
		c.WaitReady()
		c.Nodeinit("node", "reboot", user, "--yes")
		prints(c, "notes", "cat other", "moved")
		now, _ := sides(c, notes)
		labtest.Equal(t, "the node that uses it", now, other)
		c.WaitReady()
	})

	labtest.Step(t, c, "it is exported, and comes back from a backup and from the trash", func(t *testing.T, c *labtest.Cluster) {
		c.Nodeinit("volume", "export", notes, "-o", "notes.tar")
		labtest.Equal(t, "its file", c.Exec(lab.Client, "tar", "-xOf", "notes.tar", "data/note"), "kept")
		c.Nodeinit("backup", "-o", "all.backup")
		prints(c, "notes", "echo spoilt >note && sync note", "")
		c.Nodeinit("volume", "restore", notes, "--file", "all.backup", "--yes")
		prints(c, "notes", "xargs <note; echo more >>note; sync note", "kept")
		sides(c, notes)
		labtest.Equal(t, "whether the copy that was built is thin", mibOfCopies(t, c, notes) < 50, true)

		c.Kubectl("delete", "statefulset/notes", "pvc/data-notes-0")
		c.WaitKubectl("", "get", "pv", "-o", "name")
		for _, vm := range vms {
			c.WaitExec(vm, "! grep cs: /proc/drbd && ! nft list table inet nodeinit-mirrors")
		}
		c.Nodeinit("volume", "restore", notes)
		notebookOf(c, "mirrored", "notes", "3Gi", "")
		prints(c, "notes", "xargs <note", "kept more")
		sides(c, notes)
	})

	labtest.Step(t, c, "a local claim becomes a mirrored one", func(t *testing.T, c *labtest.Cluster) {
		notebook(c, "diary", "50Mi", "")
		prints(c, "diary", "echo dear >entry && chown 7:8 entry && ln -sf entry link", "")
		c.Nodeinit("volume", "mirror", "default/data-diary-0", "--yes")
		prints(c, "diary", "echo $(cat link; stat -c %u:%g entry; grep -c 'drbd.* /data' /proc/mounts)", "dear 7:8 1")
		c.WaitKubectl("mirrored", "get", "pvc", "data-diary-0", "-o", "jsonpath={.spec.storageClassName}")
		volumeOf(t, c, "default/data-diary-0", api.VolumeDeleted)
		c.Kubectl("delete", "statefulset/diary", "pvc/data-diary-0")
	})

	labtest.Step(t, c, "a Deployment's rolling update stays with it", func(_ *testing.T, c *labtest.Cluster) {
		c.Apply(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: default}, spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {
			terminationGracePeriodSeconds: 0, volumes: [{name: data, persistentVolumeClaim: {claimName: data-notes-0}}],
			containers: [{name: main, image: ` + labtest.Toolbox + `, command: [sleep, inf], volumeMounts: [{name: data, mountPath: /data}]}]}}}}`)
		c.Kubectl("rollout", "status", "deployment/web")
		c.Kubectl("rollout", "restart", "deployment/web")
		c.Kubectl("rollout", "status", "deployment/web")
		c.Kubectl("delete", "deployment/web", "--cascade=foreground")
	})

	labtest.Step(t, c, "the last good copy is kept, and an outdated one takes a command", func(t *testing.T, c *labtest.Cluster) {
		user, other := sides(c, notes)
		c.Off(other)
		prints(c, "notes", "echo lost >note && sync note", "")
		c.WaitCondition("n1", "MirrorDegraded", other+" does not answer")
		for order, refusal := range map[string]string{"reboot": "only good copy", "remove": "only good copy", "reset": "a reset would wipe"} {
			_, err := c.TryNodeinit("node", order, user, "--yes")
			labtest.Fails(t, "a "+order, err, refusal)
		}
		c.Off(user)
		c.On(lab.SameAddress, other)
		c.WaitCondition("n1", "MirrorUnavailable", "the copy on "+other+" is outdated")
		c.Exec(other, "sh", "-c", "! grep ro:Primary /proc/drbd")
		_, err := c.TryNodeinit("volume", "promote", notes, other)
		labtest.Fails(t, "a promotion without consent", err, "lose all that was written on "+user+" since")
		c.Nodeinit("volume", "promote", notes, other, "--yes")
		prints(c, "notes", "xargs <note", "kept more")
		c.On(lab.SameAddress, user)
		now, _ := sides(c, notes)
		labtest.Equal(t, "the node that uses it", now, other)
	})

	labtest.Step(t, c, "a restore of etcd keeps what is newer, and one on blank machines brings it back", func(t *testing.T, c *labtest.Cluster) {
		c.Nodeinit("backup", "-o", "later.backup")
		prints(c, "notes", "echo newer >>note && sync note", "")
		c.Nodeinit("restore", "later.backup", "--yes")
		sides(c, notes)
		prints(c, "notes", "xargs <note", "kept more newer")

		c.Reflash(vms...)
		c.WaitReady()
		c.WaitCondition("n1", "MirrorUnavailable", "is lost")
		t.Log(c.Exec(lab.Client, "sh", "-c", "nodeinit restore later.backup --yes 2>&1"))
		prints(c, "notes", "xargs <note", "kept more")
		sides(c, notes)
	})
}
