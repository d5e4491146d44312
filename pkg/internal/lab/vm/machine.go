//go:build linux

// Package vm runs a lab machine as a QEMU VM that boots the image's disk.
package vm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/lan"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

var (
	qemuImg     = proc.Program{Name: "qemu-img", DebianPackage: "qemu-utils"}
	genisoimage = proc.Program{Name: "genisoimage", DebianPackage: "genisoimage"}
)

// Files in the machine's folder. QEMU runs there, which keeps socket paths
// short and commas in the folder's name out of its options.
const (
	seedISO          = "seed.iso"
	firmwareVars     = "vars.fd"
	monitorSocket    = "monitor.sock"
	secondDiskSuffix = ".second-disk"
)

// Machine is one VM.
type Machine struct {
	// Dir holds the machine's records, and Disk and Console too.
	Dir, Disk, Console string
	// Image is the raw image. Disk holds the changes to it, and DiskSize more bytes.
	Image    string
	DiskSize int64
	// Seed is a folder. If it is empty, the machine has no seed.
	Seed string
	Arch string
	// SecureBoot is UEFI with Microsoft's keys.
	UEFI, SecureBoot bool
	Hardware         Hardware
	// Memory is in bytes. It is the board's if zero.
	Memory int64
	// Clock is what the hardware clock shows at power-on, unless it is zero.
	Clock time.Time
	// Verdict is the file that remembers whether KVM works.
	Verdict string
	Network lan.Network
	Port    lan.Port
}

func (m Machine) path(name string) string { return filepath.Join(m.Dir, name) }
func (m Machine) qemu() proc.Record       { return proc.Record(m.path("qemu.pid")) }

// Check names what the host lacks to run the machine.
func (m Machine) Check() error {
	err := errors.Join(proc.Require(boards[m.Arch].program, qemuImg, genisoimage), m.Hardware.check())
	if m.UEFI {
		_, firmwareErr := boards[m.Arch].findFirmware(m.SecureBoot)
		err = errors.Join(err, firmwareErr)
	}
	return err
}

// Flash gives the machine a disk that holds only the image.
func (m Machine) Flash(ctx context.Context) error {
	image, err := os.Stat(m.Image)
	if err != nil {
		return err
	}
	args := []string{"create", "-q", "-f", "qcow2"}
	if !m.Hardware.Blank {
		args = append(args, "-F", "raw", "-b", m.Image)
	}
	return qemuImg.Run(ctx, append(args, m.Disk, strconv.FormatInt(image.Size()+m.DiskSize, 10))...)
}

// Running reports whether the machine has power.
func (m Machine) Running() bool { return m.qemu().Alive() }

// On returns when QEMU runs, long before the machine has booted.
func (m Machine) On(ctx context.Context) error {
	program, err := boards[m.Arch].program.Find()
	if err != nil {
		return err
	}
	args, err := m.arguments(ctx)
	if err != nil {
		return err
	}
	tap, err := m.Network.AddTap(m.Port)
	if err != nil {
		return err
	}
	defer func() { _ = tap.Close() }()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.ExtraFiles = m.Dir, []*os.File{tap}
	if err := m.Network.InRouter(func() error { return proc.Detach(cmd, m.qemu(), m.Console) }); err != nil {
		return err
	}
	return proc.Poll(ctx, func() (bool, error) {
		if !m.Running() {
			return false, fmt.Errorf("QEMU did not start:\n%s", proc.Tail(m.Console))
		}
		return m.SetLink(ctx, !m.Network.IsCut(m.Port.Name)) == nil && m.Running(), nil
	})
}

func (m Machine) arguments(ctx context.Context) ([]string, error) {
	board := boards[m.Arch]
	if m.Memory > 0 {
		board.memory = fmt.Sprintf("%dM", m.Memory>>20)
	}
	accelerator, err := m.accelerator(ctx)
	if err != nil {
		return nil, err
	}
	args := append(board.arguments(accelerator), "-name", m.Port.Name, "-serial", "stdio",
		"-qmp", "unix:"+monitorSocket+",server=on,wait=off")
	if !m.Clock.IsZero() {
		args = append(args, "-rtc", "base="+m.Clock.Format("2006-01-02T15:04:05"))
	}
	for _, more := range []func(context.Context) ([]string, error){m.firmwareArguments, m.channelArguments, m.hardwareArguments, m.seedArguments, m.diskArguments} {
		extra, err := more(ctx)
		if err != nil {
			return nil, err
		}
		args = append(args, extra...)
	}
	return args, nil
}

func (m Machine) firmwareArguments(context.Context) ([]string, error) {
	if !m.UEFI {
		return nil, nil
	}
	firmware, err := boards[m.Arch].findFirmware(m.SecureBoot)
	if err != nil {
		return nil, err
	}
	// The variables are part of the board, and so outlast a reflash.
	if _, err := os.Stat(m.path(firmwareVars)); errors.Is(err, fs.ErrNotExist) {
		vars, err := os.ReadFile(firmware.vars)
		if err != nil {
			return nil, err
		}
		if err := os.WriteFile(m.path(firmwareVars), vars, 0o600); err != nil {
			return nil, err
		}
	}
	args := []string{"-drive", "if=pflash,format=raw,readonly=on,file=" + firmware.code, "-drive", "if=pflash,format=raw,file=" + firmwareVars}
	if m.SecureBoot && m.Arch == "amd64" {
		args = append(args, "-machine", "smm=on", "-global", "driver=cfi.pflash01,property=secure,value=on")
	}
	return args, nil
}

func (m Machine) seedArguments(ctx context.Context) ([]string, error) {
	if files, err := os.ReadDir(m.Seed); len(files) == 0 {
		return nil, err
	}
	err := genisoimage.Run(ctx, "-quiet", "-volid", "cidata", "-joliet", "-rock", "-output", m.path(seedISO), m.Seed)
	return []string{"-drive", "if=none,id=seed,format=raw,readonly=on,file=" + seedISO, "-device", boards[m.Arch].seedDevice + ",drive=seed"}, err
}

// SecondDisk returns the file that is attached as a disk with that serial number, if it exists at power-on.
func (m Machine) SecondDisk(serial string) string { return m.path(serial + secondDiskSuffix) }

func (m Machine) diskArguments(context.Context) (args []string, _ error) {
	files, err := os.ReadDir(m.Dir)
	for _, file := range files {
		if serial, isDisk := strings.CutSuffix(file.Name(), secondDiskSuffix); isDisk {
			args = append(args, "-drive", "if=none,id=disk-"+serial+",format=raw,discard=unmap,file="+file.Name(), "-device", "virtio-blk-pci,drive=disk-"+serial+",serial="+serial)
		}
	}
	return args, err
}

// Off kills QEMU. The tap goes with it.
func (m Machine) Off(context.Context) error {
	return errors.Join(m.qemu().Kill(), m.trial().Kill())
}

// SetLink lets the guest see its carrier come or go, which a tap does not pass on.
func (m Machine) SetLink(ctx context.Context, up bool) error {
	if !m.Running() {
		return nil
	}
	return m.monitor(ctx, "set_link", fmt.Sprintf(`{"name":"lan","up":%t}`, up))
}

// PressPowerButton sends the guest the event of a short press.
func (m Machine) PressPowerButton(ctx context.Context) error {
	return m.monitor(ctx, "system_powerdown", "{}")
}

// monitor has QEMU carry out one command, whose arguments are JSON.
func (m Machine) monitor(ctx context.Context, command, arguments string) error {
	conn, err := m.dialSocket(ctx, monitorSocket)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if _, err := fmt.Fprintf(conn, `{"execute":"qmp_capabilities"} {"execute":%q,"id":"ours","arguments":%s}`+"\n", command, arguments); err != nil {
		return err
	}
	for decoder := json.NewDecoder(conn); ; {
		var reply struct {
			ID    string
			Error *struct{ Desc string }
		}
		switch err := decoder.Decode(&reply); {
		case err != nil:
			return fmt.Errorf("reading QEMU's monitor: %w", err)
		case reply.Error != nil:
			return fmt.Errorf("QEMU: %s", reply.Error.Desc)
		case reply.ID == "ours":
			return nil
		}
	}
}

// dialSocket goes through a descriptor, since a socket's path is limited to 107 bytes.
func (m Machine) dialSocket(ctx context.Context, name string) (net.Conn, error) {
	dir, err := os.Open(m.Dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = dir.Close() }()
	return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), name))
}
