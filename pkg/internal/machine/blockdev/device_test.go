package blockdev

import "testing"

func TestOnlyABlankDiskHoldsNothing(t *testing.T) {
	partitioned := Device{Mountpoints: []string{""}, Children: []Device{{Type: "part", Mountpoints: []string{""}}}}
	if (Device{}).Holds(true) != "" || (Device{}).Holds(false) == "" || partitioned.Holds(true) == "" || (Device{FSType: "LVM2_member"}).Holds(true) == "" {
		t.Error("a disk is judged wrongly")
	}
	booted, mapped := Device{Children: []Device{{Type: "part", Mountpoints: []string{"/var"}}}}, Device{Children: []Device{{Type: "lvm"}}}
	if partitioned.InUse() || !booted.InUse() || !mapped.InUse() {
		t.Error("a disk in use is judged wrongly")
	}
}
