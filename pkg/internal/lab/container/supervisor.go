//go:build linux

package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

// SupervisorHelper is the kind of helper that Supervise serves.
const SupervisorHelper = "machine"

// Supervise plays the machine's firmware and boot loader: it boots it, boots it again after a
// reboot, and copies its console to standard output.
func Supervise(m Machine, report proc.Report) error {
	started := sync.OnceValue(func() error { return errors.Join(report.Ready(), report.Close()) })
	for {
		rebooted, err := m.runOnce(started)
		if err := errors.Join(err, m.cleanUp(context.Background())); err != nil || !rebooted {
			return err
		}
	}
}

func (m Machine) runOnce(started func() error) (rebooted bool, err error) {
	console, release, err := openConsole()
	if err != nil {
		return false, fmt.Errorf("making the console: %w", err)
	}
	defer release()
	var loaded Loaded
	if m.System == "" {
		bootDisk, err := m.openBootDisk(0)
		defer bootDisk.close()
		if err != nil {
			return false, err
		}
		if loaded, err = m.load(bootDisk); err != nil {
			return false, fmt.Errorf("choosing a slot: %w", err)
		}
		fmt.Printf("nodeinit: booting slot %s\n", loaded.Slot)
	}
	loop, err := m.lendLoop()
	if err != nil {
		return false, err
	}
	helper, err := proc.NewHelper("/proc/self/exe", BootHelper, BootSpec{Machine: m, Terminal: console, Loaded: loaded, Loop: loop})
	if err != nil {
		return false, err
	}
	defer helper.Close()
	helper.SysProcAttr = &syscall.SysProcAttr{Cloneflags: namespaces, Setsid: true}
	helper.Stderr = os.Stderr
	// The child waits for a byte, so it does nothing if this process dies before recording it.
	proceed, err := helper.StdinPipe()
	if err != nil {
		return false, err
	}
	if err := proc.Start(helper.Cmd, m.booting()); err != nil {
		return false, err
	}
	bootErr := m.release(helper, proceed)
	if err = bootErr; err == nil {
		err = started()
	}
	if err != nil {
		_ = helper.Process.Kill()
	}
	_ = helper.Wait()
	if bootErr != nil && loaded.TrialSeconds > 0 {
		fmt.Println("nodeinit:", bootErr)
		return true, nil // A kernel would panic, and reboot.
	}
	// In a PID namespace, reboot(2) ends PID 1 with SIGHUP for a restart and SIGINT for a halt.
	status, _ := helper.ProcessState.Sys().(syscall.WaitStatus)
	return status.Signaled() && status.Signal() == syscall.SIGHUP, err
}

// release gives the waiting child its cgroups and its network, and lets it boot.
func (m Machine) release(helper *proc.Helper, proceed io.Writer) error {
	pid := helper.Process.Pid
	if err := m.enterCgroups(pid); err != nil {
		return err
	}
	if err := m.Network.AddVeth(m.Port, pid); err != nil {
		return err
	}
	if _, err := proceed.Write([]byte{1}); err != nil {
		return err
	}
	if err := helper.Await(context.Background()); err != nil {
		return err
	}
	return m.booted().Save(pid)
}

// openConsole makes a terminal whose output goes to standard output. systemd
// accepts nothing but a terminal as its console.
func openConsole() (path string, release func(), err error) {
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return "", nil, err
	}
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	if err := errors.Join(err, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0)); err != nil {
		return "", nil, errors.Join(err, master.Close())
	}
	path = fmt.Sprintf("/dev/pts/%d", number)
	// Reading fails whenever nobody has the other side open, so hold it.
	slave, err := os.OpenFile(path, os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		return "", nil, errors.Join(err, master.Close())
	}
	over, drained := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(drained)
		for {
			_, _ = io.Copy(os.Stdout, master)
			select {
			case <-over:
				return
			case <-time.After(10 * time.Millisecond): // Something inside hung the terminal up.
			}
		}
	}()
	return path, func() {
		close(over)
		_ = slave.Close()
		<-drained
		_ = master.Close()
	}, nil
}
