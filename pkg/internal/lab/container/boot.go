//go:build linux

package container

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

// BootHelper is the kind of helper that Boot serves.
const BootHelper = "boot"

const systemd = "/usr/lib/systemd/systemd"

// BootSpec is what Boot is told.
type BootSpec struct {
	Machine  Machine `json:"machine"`
	Terminal string  `json:"terminal"`
	Loaded   Loaded  `json:"loaded"`
	// Loop is a free loop device.
	Loop string `json:"loop"`
}

// Boot plays the machine's initrd: as PID 1 in new namespaces, it mounts the
// root and becomes systemd.
func Boot(spec BootSpec, report proc.Report) error {
	if os.Getpid() != 1 {
		return errors.New("only the lab can boot a machine")
	}
	if _, err := os.Stdin.Read(make([]byte, 1)); err != nil {
		return fmt.Errorf("waiting for the supervisor: %w", err)
	}
	// The cgroup namespace and the capabilities belong to the thread that calls exec.
	runtime.LockOSThread()
	unix.Umask(0o022)
	hierarchies, err := readHierarchies()
	if err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWCGROUP); err != nil {
		return fmt.Errorf("making a cgroup namespace: %w", err)
	}
	if err := mountRoot(spec, hierarchies); err != nil {
		return err
	}
	// The host's name must not show through; this is what a kernel starts with.
	if err := errors.Join(unix.Sethostname([]byte("(none)")), dropCapabilities(), useConsole()); err != nil {
		return err
	}
	args := []string{systemd, "systemd.mask=console-getty.service", "systemd.mask=sys-fs-fuse-connections.mount"}
	if !isUnified(hierarchies) {
		args = append(args, "SYSTEMD_CGROUP_ENABLE_LEGACY_FORCE=1", "systemd.unified_cgroup_hierarchy=0", "systemd.legacy_systemd_cgroup_controller=1")
	}
	if err := report.Ready(); err != nil {
		return err
	}
	return fmt.Errorf("starting %s: %w", systemd, unix.Exec(systemd, args, []string{"container=nodeinit-lab", "TERM=dumb"}))
}

func useConsole() error {
	console, err := unix.Open("/dev/console", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("opening the console: %w", err)
	}
	return errors.Join(unix.Dup3(console, 0, 0), unix.Dup3(console, 1, 0), unix.Dup3(console, 2, 0))
}

// dropCapabilities denies the programs that this thread starts the rights over
// what no namespace separates. CAP_SYS_BOOT stays: inside a PID namespace,
// reboot(2) only ends its PID 1, and that is how a reboot is told from a halt.
func dropCapabilities() error {
	for _, capability := range []uintptr{
		unix.CAP_SYS_TIME, unix.CAP_WAKE_ALARM, unix.CAP_SYS_MODULE, unix.CAP_SYS_RAWIO, unix.CAP_SYSLOG,
		unix.CAP_AUDIT_CONTROL, unix.CAP_AUDIT_READ, unix.CAP_MAC_ADMIN, unix.CAP_MAC_OVERRIDE,
	} {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil {
			return fmt.Errorf("dropping capability %d: %w", capability, err)
		}
	}
	// Root regains whatever is inheritable at an exec, bounded or not.
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return unix.Capset(&header, &sets[0])
}
