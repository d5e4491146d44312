//go:build linux

package main

import (
	"errors"
	"fmt"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// With all of the reserve, a pull or a pod's log could take etcd's room. With none, containerd
// could not note that a container has ended, and the pod that filled the disk could never be deleted.
const (
	// nearlyFull is how little must be left for everyone before the reserve is of use.
	nearlyFull = 32 << 20
	// ration is how far free space may fall in each rationPeriod.
	ration       = 16 << 20
	rationPeriod = 30 * time.Second
	// untouchable is two of etcd's log segments.
	untouchable = 128 << 20
)

type rationing struct {
	since    time.Time
	freeThen uint64
}

// allows takes the bytes that anyone may use, and those that are free with the reserve.
func (r *rationing) allows(now time.Time, available, free uint64) bool {
	if available > nearlyFull {
		r.since = time.Time{}
		return false
	}
	if now.Sub(r.since) > rationPeriod {
		r.since, r.freeThen = now, free
	}
	return free > untouchable && free+ration > r.freeThen
}

// rationReserve joins and leaves the groups that the process started with, which open the reserve of the file system at dir.
func rationReserve(dir string) error {
	groups, err := syscall.Getgroups()
	if err = errors.Join(err, dropSysResource(), syscall.Setgroups(nil)); err != nil {
		return fmt.Errorf("give up the reserved disk space: %w", err)
	}
	go func() {
		var r rationing
		for joined := false; ; {
			var disk unix.Statfs_t
			allowed := unix.Statfs(dir, &disk) == nil && r.allows(time.Now(), disk.Bavail*uint64(disk.Bsize), disk.Bfree*uint64(disk.Bsize))
			wanted, pause := []int(nil), time.Second
			if allowed {
				wanted, pause = groups, 25*time.Millisecond
			}
			if allowed != joined && syscall.Setgroups(wanted) == nil {
				joined = allowed
			}
			time.Sleep(pause)
		}
	}()
	return nil
}

// dropSysResource switches off the capability that opens the reserve whatever the groups.
// A unit's bounding set would take it from runc too; this way, exec gives it back.
func dropSysResource() error {
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Effective &^= 1 << unix.CAP_SYS_RESOURCE
	if _, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&sets[0])), 0); errno != 0 {
		return errno
	}
	return nil
}
