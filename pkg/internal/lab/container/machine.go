//go:build linux

// Package container runs a lab machine as a container that boots the image's root file system.
package container

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/lan"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

var mkfs = proc.Program{Name: "mkfs.ext4", DebianPackage: "e2fsprogs"}

const namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC

// Machine is one container machine. It is also what its helpers are told.
type Machine struct {
	// Dir holds the machine's records.
	Dir      string `json:"dir"`
	Disk     string `json:"disk"`
	DiskSize int64  `json:"diskSize"`
	// Memory, if set, caps the machine, and is what it sees as its size.
	Memory int64 `json:"memory"`
	// Seed is a folder. If it is empty, the machine has no seed.
	Seed    string `json:"seed"`
	Console string `json:"console"`
	// Image is the raw image that the machine is flashed with. RootDevice, if set, holds its root, so that machines share its pages.
	Image      string `json:"image"`
	RootDevice string `json:"rootDevice"`
	// System, if set, is a folder that the disk is filled from. That is then the whole root, and there is no image or seed.
	System string `json:"system"`
	// Overlay is a folder to lay over the root, if any.
	Overlay string      `json:"overlay"`
	Cgroup  string      `json:"cgroup"`
	Network lan.Network `json:"network"`
	Port    lan.Port    `json:"port"`
	// Binary is the nodeinit program that runs the helpers.
	Binary string `json:"binary"`
}

func (m Machine) path(name string) string { return filepath.Join(m.Dir, name) }

func (m Machine) supervisor() proc.Record { return proc.Record(m.path("supervisor.pid")) }

// The machine's PID 1 has two records: the first from birth, to end it by, and
// the second once it has left the host's files behind and is safe to enter.
func (m Machine) booting() proc.Record { return proc.Record(m.path("boot.pid")) }
func (m Machine) booted() proc.Record  { return proc.Record(m.path("init.pid")) }

// Flash gives the machine a blank disk.
func (m Machine) Flash(ctx context.Context) error {
	if err := os.Remove(m.Disk); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	size := strconv.FormatInt(m.DiskSize/1024, 10) + "k"
	if m.System != "" {
		return mkfs.Run(ctx, "-q", "-d", m.System, m.Disk, size)
	}
	if err := m.flashSlots(); err != nil {
		return err
	}
	return mkfs.Run(ctx, "-q", "-b", "4096", "-m", "12.5", "-L", "nodeinit-data", "-E", "nodiscard,lazy_itable_init=1,lazy_journal_init=1", m.Disk, size)
}

// Running reports whether the machine has power.
func (m Machine) Running() bool { return m.supervisor().Alive() }

// On returns when the machine's systemd takes commands.
func (m Machine) On(ctx context.Context) error {
	// A supervisor that was killed from outside leaves its machine behind.
	if err := m.Off(ctx); err != nil {
		return err
	}
	helper, err := proc.NewHelper(m.Binary, SupervisorHelper, m)
	if err != nil {
		return err
	}
	defer helper.Close()
	if err := proc.Detach(helper.Cmd, m.supervisor(), m.Console); err != nil {
		return err
	}
	if err := helper.Await(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	err = proc.Poll(ctx, func() (bool, error) {
		systemd, err := m.booted().Open()
		if err != nil {
			return false, err
		}
		defer systemd.Close()
		_, err = os.Stat(systemd.Path("root/run/systemd/private"))
		return err == nil, nil
	})
	if err != nil {
		return fmt.Errorf("systemd did not start (%w); the console ends with:\n%s", err, proc.Tail(m.Console))
	}
	return nil
}

// Off kills every process of the machine, and returns when its disk is free.
func (m Machine) Off(ctx context.Context) error {
	if err := m.supervisor().Kill(); err != nil {
		return err
	}
	// A frozen process does not die until it is thawed.
	m.thawCgroups()
	if err := m.booting().Kill(); err != nil {
		return err
	}
	return m.cleanUp(ctx)
}

// cleanUp removes what is left when the machine's PID 1 has gone.
func (m Machine) cleanUp(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, proc.ExitTimeout)
	defer cancel()
	if err := errors.Join(m.Network.RemovePort(m.Port.Name), m.removeCgroups(ctx), m.takeLoopBack(ctx)); err != nil {
		return err
	}
	disk, err := m.lockDisk(ctx)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	return disk.Close()
}

// lockDisk opens the disk once nothing else has it. A loop device keeps the
// lock for as long as it keeps the file, so a disk is never mounted twice.
func (m Machine) lockDisk(ctx context.Context) (*os.File, error) {
	disk, err := os.OpenFile(m.Disk, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	if err := proc.Poll(ctx, func() (bool, error) { return unix.Flock(int(disk.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil, nil }); err != nil {
		_ = disk.Close()
		return nil, fmt.Errorf("%s is still mounted (%w); end whatever holds the machine's mount namespace open", m.Disk, err)
	}
	return disk, nil
}

// SetLink has nothing to do: a veth loses its carrier with its peer.
func (Machine) SetLink(context.Context, bool) error { return nil }

// Exec runs a command as root. It shares the machine's PID namespace and so
// dies with it, but stays out of its cgroups, which can then always be removed.
func (m Machine) Exec(ctx context.Context, command proc.Command) (int, error) {
	env := []string{"PATH=" + proc.SystemPath, "HOME=/root", "LANG=C.UTF-8", "SYSTEMD_PAGER="}
	if term := os.Getenv("TERM"); term != "" {
		env = append(env, "TERM="+term)
	}
	cmd := command.Prepare(ctx, "/", env)
	proc.KeepDescriptors()
	err := m.booted().Enter(namespaces|unix.CLONE_NEWCGROUP, func() error {
		if err := dropCapabilities(); err != nil {
			return err
		}
		return cmd.Start()
	})
	if errors.Is(err, proc.ErrGone) {
		return 0, errors.New("the machine is off or rebooting")
	}
	if err != nil {
		return 0, err
	}
	return proc.ExitStatus(ctx, cmd)
}

// Dial connects to a numeric address from the machine.
func (m Machine) Dial(ctx context.Context, network, address string) (net.Conn, error) {
	return m.booted().Dial(ctx, network, address)
}

// Check names what the host lacks to run the machine.
func (Machine) Check() error {
	_, err := readHierarchies()
	return errors.Join(err, proc.Require(mkfs))
}
