//go:build linux

package container

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/disk"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/bundle"
	"github.com/nodeinit/nodeinit/pkg/internal/upgrade/slots"
)

const (
	inert   = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	seedDir = "root/var/lib/cloud/seed/nocloud"
	// The blocks that ext4 reserves are etcd's, as on a real machine.
	dataOptions = "noinit_itable,resuid=2379,resgid=2379"
)

// builder runs steps until one fails, and keeps that error. Its paths are
// relative to a scratch tmpfs, in which "root" becomes the machine's root.
type builder struct{ err error }

func (b *builder) do(step func() error) {
	if b.err == nil {
		b.err = step()
	}
}

func (b *builder) mkdir(path string) { b.do(func() error { return os.MkdirAll(path, 0o755) }) }

func (b *builder) write(path, content string) {
	b.do(func() error { return os.WriteFile(path, []byte(content), 0o644) })
}

func (b *builder) symlink(target, path string) {
	b.do(func() error { return os.Symlink(target, path) })
}

func (b *builder) mount(source, target, kind string, flags uintptr, options string) {
	if kind != "" {
		b.mkdir(target)
	}
	b.do(func() error {
		if err := unix.Mount(source, target, kind, flags, options); err != nil {
			return fmt.Errorf("mounting %s on %s: %w", source, strings.TrimPrefix(target, "root"), err)
		}
		return nil
	})
}

func (b *builder) bind(source, target string) { b.mount(source, target, "", unix.MS_BIND, "") }

// readOnly changes one mount, and leaves the file system and the mounts below it alone.
func (b *builder) readOnly(target string) {
	b.mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY|inert, "")
}

func (b *builder) writable(target string) {
	b.mount("", target, "", unix.MS_BIND|unix.MS_REMOUNT|inert, "")
}

func (b *builder) exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// mountRoot builds the machine's file tree and makes it the root of this mount namespace.
func mountRoot(spec BootSpec, hierarchies []hierarchy) error {
	m, b := spec.Machine, &builder{}
	b.mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, "")
	b.mount("tmpfs", m.path("scratch"), "tmpfs", 0, "mode=755")
	b.do(func() error { return os.Chdir(m.path("scratch")) })

	if m.System != "" {
		b.do(func() error { return mountDisk(m, "root") })
	} else {
		b.mountNode(m, spec.Loaded)
	}
	b.mount("tmpfs", "root/run", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755")
	b.mountProc()
	b.showSize(m.Memory)
	b.mountSys(hierarchies)
	b.mountUncovered()
	b.mountDev(spec.Terminal)
	b.addBlockDevice(spec.Loop)
	if m.System == "" {
		b.linkSlots(spec.Loaded)
	}

	b.do(func() error { return os.Chdir("root") })
	b.do(func() error { return os.NewSyscallError("pivot_root", unix.PivotRoot(".", ".")) })
	b.do(func() error { return os.NewSyscallError("umount", unix.Unmount(".", unix.MNT_DETACH)) })
	b.do(func() error { return os.Chdir("/") })
	// The kubelet needs shared mounts. Having been private, they have no peer on the host.
	b.mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
	return b.err
}

func (b *builder) mountNode(m Machine, loaded Loaded) {
	b.mountImage(m, loaded.Devices[loaded.Slot.Partitions()[bundle.Root]])
	b.mkdir("etc")
	b.mkdir("etc.work")
	b.mount("overlay", "root/etc", "overlay", 0, "lowerdir=root/etc,upperdir=etc,workdir=etc.work")
	b.do(func() error { return mountDisk(m, "root/var") })
	// A copy, so that no file system of the host is within the machine's reach.
	b.mount("seed", seedDir, "tmpfs", inert, "mode=700")
	b.do(func() error { return os.CopyFS(seedDir, os.DirFS(m.Seed)) })
	b.readOnly(seedDir)
}

func (b *builder) mountImage(m Machine, device string) {
	if m.Overlay == "" {
		b.mount(device, "root", "erofs", unix.MS_RDONLY, "")
		return
	}
	b.mount(device, "image", "erofs", unix.MS_RDONLY, "")
	// A copy, because the folder's owner goes on changing it.
	b.do(func() error { return os.CopyFS("overlay", os.DirFS(m.Overlay)) })
	b.do(func() error {
		return filepath.WalkDir("overlay", func(path string, entry fs.DirEntry, err error) error {
			name := strings.TrimPrefix(path, "overlay")
			if target, linkErr := os.Readlink("image" + name); err == nil && entry.IsDir() && linkErr == nil {
				return fmt.Errorf("the overlay's folder %s would hide the image's link to %s; move its files there", name, target)
			}
			return err
		})
	})
	b.mount("overlay", "root", "overlay", unix.MS_RDONLY, "lowerdir=overlay:image")
}

// mountDisk makes the disk's UUID the machine ID, which thus
// lasts as long as the disk and is copied with it.
func mountDisk(m Machine, target string) error {
	ctx, cancel := context.WithTimeout(context.Background(), proc.ExitTimeout)
	defer cancel()
	backing, err := m.lockDisk(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = backing.Close() }()
	const uuidOffset = 1024 + 0x68
	uuid := make([]byte, 16)
	if _, err := backing.ReadAt(uuid, uuidOffset); err != nil {
		return fmt.Errorf("reading %s: %w", m.Disk, err)
	}
	device, err := disk.Attach(backing, disk.Extent{})
	if err != nil {
		return err
	}
	defer func() { _ = device.Close() }()

	b := &builder{}
	b.mount(device.Name(), target, "ext4", unix.MS_NOATIME, dataOptions)
	b.do(func() error { return os.RemoveAll("root/etc/machine-id") })
	b.write("root/etc/machine-id", hex.EncodeToString(uuid)+"\n")
	return b.err
}

// kubeletSysctls are those that the kubelet insists on setting and that belong
// to the whole host. A machine gets plain files in their place.
var kubeletSysctls = []string{
	"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
	"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
}

// ipcSysctls are those in /proc/sys/kernel that each IPC namespace has for itself.
var ipcSysctls = []string{"msgmax", "msgmnb", "msgmni", "sem", "shm_rmid_forced", "shmall", "shmmax", "shmmni"}

// openIPCSysctls lets the runtime set them for a pod. A pod's are other files than the machine's, so a mount on
// the machine's would not reach them. Instead their folder is writable, with all else in it covered read-only.
func (b *builder) openIPCSysctls(dir string) {
	entries, err := os.ReadDir(dir)
	b.do(func() error { return err })
	b.bind(dir, dir)
	for _, entry := range entries {
		if path := filepath.Join(dir, entry.Name()); !slices.Contains(ipcSysctls, entry.Name()) {
			b.bind(path, path) // It is read-only, as the mount that it is taken from.
		}
	}
	b.writable(dir)
}

func (b *builder) mountProc() {
	const sys = "root/proc/sys/"
	b.mount("proc", "root/proc", "proc", inert, "")
	for _, name := range []string{"sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi"} {
		if path := "root/proc/" + name; b.exists(path) {
			b.bind(path, path)
			b.readOnly(path)
		}
	}
	b.bind(sys+"net", sys+"net")
	b.writable(sys + "net")
	b.openIPCSysctls(sys + "kernel")

	replace := func(name, source string) {
		value, err := os.ReadFile("/proc/sys/" + source)
		if errors.Is(err, fs.ErrNotExist) {
			return
		}
		b.do(func() error { return err })
		b.write(filepath.Base(name), string(value))
		b.bind(filepath.Base(name), sys+name)
	}
	for _, name := range kubeletSysctls {
		replace(name, name)
	}
	// The journal and the kubelet tell boots apart by this.
	replace("kernel/random/boot_id", "kernel/random/uuid")
}

// mountUncovered lets pods with a user namespace mount /proc and /sys. The kernel allows that only
// where each is mounted with nothing laid over its files. A tmpfs then hides both, so that the
// machine's programs cannot reach the host's settings through them.
func (b *builder) mountUncovered() {
	const dir = "root/run/lab-uncovered"
	b.mount("proc", dir+"/proc", "proc", inert, "")
	b.mount("sysfs", dir+"/sys", "sysfs", inert, "")
	b.mount("tmpfs", dir, "tmpfs", inert|unix.MS_RDONLY, "mode=700")
}

func (b *builder) mountSys(hierarchies []hierarchy) {
	// A read-only /sys also tells systemd to run no udev, and networkd not to wait for it.
	b.mount("sysfs", "root/sys", "sysfs", inert, "")
	b.readOnly("root/sys")
	// All machines would otherwise have the host's serial number.
	for _, path := range []string{"root/sys/firmware", "root/sys/devices/virtual/dmi"} {
		if b.exists(path) {
			b.mount("tmpfs", path, "tmpfs", inert|unix.MS_RDONLY, "mode=755")
		}
	}
	const cgroups = "root/sys/fs/cgroup"
	if isUnified(hierarchies) {
		b.mount("cgroup2", cgroups, "cgroup2", inert, "")
		return
	}
	b.mount("tmpfs", cgroups, "tmpfs", inert, "mode=755")
	for _, h := range hierarchies {
		if h.controllers == "" {
			continue
		}
		name := strings.TrimPrefix(h.controllers, "name=")
		b.mount("cgroup", filepath.Join(cgroups, name), "cgroup", inert, h.controllers)
		if joined := strings.Split(name, ","); len(joined) > 1 {
			for _, controller := range joined {
				b.symlink(name, filepath.Join(cgroups, controller))
			}
		}
	}
	b.readOnly(cgroups)
}

func (b *builder) mountDev(terminal string) {
	const dev = "root/dev/"
	b.mount("tmpfs", dev, "tmpfs", unix.MS_NOSUID, "mode=755")
	b.mkdir(dev + "net")
	for name, number := range map[string][2]uint32{
		"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0}, "net/tun": {10, 200},
		// The kubelet must be able to open this, but the kernel's log is the host's.
		"kmsg": {1, 3},
	} {
		b.do(func() error {
			return os.NewSyscallError("mknod", unix.Mknod(dev+name, unix.S_IFCHR, int(unix.Mkdev(number[0], number[1]))))
		})
		b.do(func() error { return os.Chmod(dev+name, 0o666) })
	}
	b.mount("devpts", dev+"pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=0666,mode=620,gid=5")
	b.mount("tmpfs", dev+"shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777")
	b.symlink("pts/ptmx", dev+"ptmx")
	b.write(dev+"console", "")
	b.bind(terminal, dev+"console")
}

// linkSlots leaves what image/boot/init does.
func (b *builder) linkSlots(loaded Loaded) {
	const dir = "root" + slots.Dir + "/"
	b.mkdir(dir)
	b.write(dir+slots.SlotFile, string(loaded.Slot)+"\n")
	if loaded.TrialSeconds > 0 {
		b.write(dir+slots.TrialFile, fmt.Sprintln(loaded.TrialSeconds))
	}
	for name, device := range loaded.Devices {
		b.addBlockDevice(device)
		b.symlink(device, dir+name)
	}
}

func (b *builder) addBlockDevice(device string) {
	var stat unix.Stat_t
	b.do(func() error { return os.NewSyscallError("stat", unix.Stat(device, &stat)) })
	b.do(func() error {
		return os.NewSyscallError("mknod", unix.Mknod("root"+device, unix.S_IFBLK|0o600, int(stat.Rdev)))
	})
}
