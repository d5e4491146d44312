//go:build e2e && linux

package data

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/nodeinit/nodeinit/pkg/api"
	"github.com/nodeinit/nodeinit/pkg/lab"
	"github.com/nodeinit/nodeinit/test/labtest"
)

func TestAVMKeepsItsVolumesOnASecondDisk(t *testing.T) {
	const claim = "default/data-notes-0"
	c := labtest.Up(t, "1", labtest.Set("controlPlanes=1"))
	vm := c.Add("qemu", labtest.LeaveOff(), labtest.Set("disks=[{match: {serial: BLANK1}, use: volumes}, {match: {serial: PHOTOS2}}]"))[0]
	plug := func(serial string, size int64) string {
		path, err := c.Lab.SecondDisk(vm, serial)
		labtest.Must(t, err)
		labtest.Must(t, os.WriteFile(path, nil, 0o600))
		labtest.Must(t, os.Truncate(path, size))
		return path
	}
	blank, photos := plug("BLANK1", 2<<30), plug("PHOTOS2", 300<<20)
	labtest.Must(t, exec.Command("mkfs.ext4", "-q", photos).Run())
	c.On(lab.SameAddress, vm)
	c.Timeout = 10 * time.Minute

	t.Log("the blank disk takes the volume, and the other is left alone")
	c.WaitCondition(vm, "DiskUnusable", "holds ext4")
	notebook(c, "notes", "50Mi", on(vm))
	prints(c, "notes", "echo kept >note && sync . note", "")
	_, err := try(c, "notes", write("big", 160))
	labtest.Fails(t, "a write past the size", err, "quota exceeded")
	prints(c, "notes", "rm big && sync", "")
	labtest.Equal(t, "its disk", volumeOf(t, c, claim, api.VolumeInUse).Disk, c.Exec(vm, "blkid", "-p", "-s", "UUID", "-o", "value", "/dev/disk/by-id/virtio-BLANK1"))
	c.Exec(vm, "test", "!", "-e", "/var/lib/nodeinit/volumes.btrfs")
	labtest.Must(t, exec.Command("e2fsck", "-fn", photos).Run())

	t.Log("it is erased on a command, and no other disk is")
	_, err = c.TryNodeinit("volume", "format", vm, "PHOTOS2")
	labtest.Fails(t, "a format without consent", err, "which holds ext4")
	_, err = c.TryNodeinit("volume", "format", vm, "BLANK1", "--yes")
	labtest.Fails(t, "a format of the disk with the volume", err, "is in use")
	c.Nodeinit("volume", "format", vm, "PHOTOS2", "--yes")
	c.Eventually("the condition ends", func() error { return labtest.Same(c.Node(vm).Has("DiskUnusable"), false) })

	t.Log("without its disk the node boots, and the pod waits")
	c.Off(vm)
	labtest.Must(t, os.Rename(blank, blank+".unplugged"))
	c.On(lab.SameAddress, vm)
	c.WaitCondition(vm, "DiskMissing", "BLANK1")
	c.Serve("other", vm)
	waitEvent(c, "pod/notes-0", "the volume's disk is missing")
	volumeOf(t, c, claim, api.VolumeOffline)

	t.Log("a new card finds the volume, though its seed names no disk")
	c.Off(vm)
	labtest.Must(t, os.Rename(blank+".unplugged", blank))
	c.SetSeed(vm)
	c.Reflash(vm)
	prints(c, "notes", "cat note", "kept")

	t.Log("a new volume is then on the data partition, and outlasts a reboot")
	notebook(c, "card", "50Mi", on(vm))
	prints(c, "card", "echo also >note", "")
	labtest.Equal(t, "its disk", volumeOf(t, c, "default/data-card-0", api.VolumeInUse).Disk, "data")
	boot := c.Node(vm).Boot
	c.Nodeinit("node", "reboot", vm, "--yes", "--no-drain")
	c.Eventually("it has rebooted", func() error { now := c.Node(vm); return labtest.Same(now.Ready && now.Boot != boot, true) })
	prints(c, "card", "cat note", "also")
	prints(c, "notes", "cat note", "kept")
	c.Exec(vm, "sh", "-c", "! grep -i recovering /run/e2fsck.log && grep -x 0 /sys/block/loop0/queue/discard_max_bytes")
}
