package lab

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/container"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/lan"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
	"github.com/nodeinit/nodeinit/pkg/internal/lab/vm"
	"github.com/nodeinit/nodeinit/pkg/seed"
)

const (
	defaultDiskSize = 8 << 30
	minDiskSize     = 64 << 20
	minMemory       = 64 << 20
)

// machineRecord is a machine's hardware, and its place on the network.
type machineRecord struct {
	Name     string     `json:"name"`
	Kind     Kind       `json:"kind"`
	Arch     string     `json:"arch"`
	Firmware Firmware   `json:"firmware,omitempty"`
	Hardware Hardware   `json:"hardware,omitzero"`
	Site     Site       `json:"site"`
	DiskSize int64      `json:"diskSize"`
	Memory   int64      `json:"memory,omitempty"`
	MAC      string     `json:"mac"`
	Address  netip.Addr `json:"address"`
	Clock    time.Time  `json:"clock,omitzero"`
	// Image is the file that the machine's own image was copied from, if it has one.
	Image  string `json:"image,omitempty"`
	System string `json:"system,omitempty"`
}

// driver is what both kinds of machine can do.
type driver interface {
	Check() error
	Flash(context.Context) error
	On(context.Context) error
	Off(context.Context) error
	Running() bool
	// SetLink tells the machine what has been done to its cable.
	SetLink(ctx context.Context, up bool) error
	Exec(context.Context, proc.Command) (int, error)
	Dial(ctx context.Context, network, address string) (net.Conn, error)
}

func (l *Lab) machineSeed(name string) string { return l.path("machines", name, "seed") }
func (l *Lab) console(name string) string     { return l.path("machines", name, "console.log") }

func (l *Lab) disk(m machineRecord) string {
	if m.Kind == QEMU {
		return l.path("machines", m.Name, "disk.qcow2")
	}
	return l.path("machines", m.Name, "disk.ext4")
}

func (l *Lab) driver(r record, m machineRecord) driver {
	dir, port := l.path("machines", m.Name), lan.Port{Name: m.Name, Site: string(m.Site), MAC: m.MAC}
	if m.Kind == QEMU {
		return vm.Machine{
			Dir: dir, Disk: l.disk(m), DiskSize: m.DiskSize, Seed: l.machineSeed(m.Name), Console: l.console(m.Name),
			Image: l.imageOf(m), Arch: m.Arch, UEFI: m.Firmware != BIOS, SecureBoot: m.Firmware == SecureBoot, Hardware: vm.Hardware(m.Hardware), Network: l.network(), Port: port,
			Verdict: l.path("accelerator.json"), Clock: m.Clock, Memory: m.Memory,
		}
	}
	if m.Image != "" {
		r.RootDevice = ""
	}
	return container.Machine{
		Dir: dir, Disk: l.disk(m), DiskSize: m.DiskSize, Seed: l.machineSeed(m.Name), Console: l.console(m.Name),
		Image: l.imageOf(m), RootDevice: r.RootDevice, System: m.System, Overlay: r.Overlay, Cgroup: strings.Join([]string{"nodeinit-lab", l.name, r.ID, m.Name}, "-"),
		Network: l.network(), Port: port, Binary: l.binary, Memory: m.Memory,
	}
}

// find returns the machines of those names, each once.
func (r record) find(names ...string) ([]machineRecord, error) {
	var all []string
	var found []machineRecord
	for _, m := range r.Machines {
		all = append(all, m.Name)
		if slices.Contains(names, m.Name) {
			found = append(found, m)
		}
	}
	for _, name := range names {
		if !slices.Contains(all, name) {
			return nil, invalid("the lab has no machine %q; it has %s", name, strings.Join(all, ", "))
		}
	}
	return found, nil
}

// freeAddress also avoids the addresses that are being given up.
func (r record) freeAddress(site Site, avoid ...netip.Addr) (netip.Addr, error) {
	subnet, ok := lan.FindSite(string(site))
	if !ok {
		return netip.Addr{}, invalid("%q is not a site; choose %s, %s or %s", site, LAN, Routed, Edge)
	}
	taken := slices.Clone(avoid)
	for _, m := range r.Machines {
		taken = append(taken, m.Address)
	}
	address, ok := subnet.NextAddress(taken)
	if !ok {
		return address, invalid("the site %s has no room for more than %d machines", site, lan.MaxMachines)
	}
	return address, nil
}

// machinePlan is a machine that has passed the checks and is yet to be made.
type machinePlan struct {
	machineRecord
	seed seed.Files
	off  bool
}

func planMachines(r record, userData []byte, machines []Machine) ([]machinePlan, error) {
	r.Machines = slices.Clone(r.Machines)
	var plans []machinePlan
	for _, wanted := range machines {
		m, err := wanted.withDefaults()
		if err != nil {
			return nil, err
		}
		mac := net.HardwareAddr{2, 0x77, 1, 0, 0, byte(len(r.Machines) + 1)}
		_, _ = rand.Read(mac[3:5])
		m.Name, m.MAC = fmt.Sprintf("n%d", len(r.Machines)+1), mac.String()
		if m.Address, err = r.freeAddress(m.Site); err != nil {
			return nil, err
		}
		wanted.Seed.None = wanted.Seed.None || m.System != ""
		files, err := wanted.Seed.files(m.Name, userData)
		if err != nil {
			return nil, err
		}
		r.Machines = append(r.Machines, m)
		plans = append(plans, machinePlan{machineRecord: m, seed: files, off: wanted.Off})
	}
	return plans, nil
}

func (m Machine) withDefaults() (machineRecord, error) {
	m.Kind, m.Arch = cmp.Or(m.Kind, Container), cmp.Or(m.Arch, runtime.GOARCH)
	m.DiskSize = cmp.Or(m.DiskSize, defaultDiskSize)
	switch {
	case m.Kind != Container && m.Kind != QEMU:
		return machineRecord{}, invalid("%q is not a kind of machine; choose %s or %s", m.Kind, Container, QEMU)
	case m.Kind == Container && (m.Arch != runtime.GOARCH || m.Firmware != "" || m.Hardware != Hardware{}):
		return machineRecord{}, invalid("a container has the host's architecture and no firmware; use a %s machine", QEMU)
	case m.Memory != 0 && m.Memory < minMemory:
		return machineRecord{}, invalid("a memory of %d bytes is too small; give at least %d MiB", m.Memory, minMemory>>20)
	case m.System != "" && (m.Kind != Container || m.Image != "" || !filepath.IsAbs(m.System) || !exists(filepath.Join(m.System, "usr/lib/systemd/systemd"))):
		return machineRecord{}, invalid("a system is the absolute path of a folder with systemd in it, for a container without an image")
	case m.DiskSize < minDiskSize:
		return machineRecord{}, invalid("a disk of %d bytes is too small; give at least %d MiB", m.DiskSize, minDiskSize>>20)
	case m.Kind == QEMU && m.Arch == "amd64":
		m.Firmware = cmp.Or(m.Firmware, BIOS)
	case m.Kind == QEMU:
		m.Firmware = cmp.Or(m.Firmware, UEFI)
	}
	return machineRecord{Kind: m.Kind, Arch: m.Arch, Firmware: m.Firmware, Hardware: m.Hardware, Site: cmp.Or(m.Site, LAN), DiskSize: m.DiskSize, Memory: m.Memory, Image: m.Image, System: m.System}, m.checkHardware()
}

func (l *Lab) checkMachines(r record, plans []machinePlan) error {
	for _, plan := range plans {
		if err := errors.Join(l.checkImage(r, plan.machineRecord), l.driver(r, plan.machineRecord).Check()); err != nil {
			return err
		}
	}
	return nil
}

// Add makes more blank machines and returns their names. It does not wait for them to join.
func (l *Lab) Add(ctx context.Context, machines ...Machine) (names []string, err error) {
	err = l.change(ctx, func(r *record) error {
		userData, err := os.ReadFile(filepath.Join(l.SeedDir(), "user-data"))
		if err != nil {
			return err
		}
		plans, err := planMachines(*r, userData, machines)
		if err != nil {
			return err
		}
		if err := l.checkMachines(*r, plans); err != nil {
			return err
		}
		for _, plan := range plans {
			names = append(names, plan.Name)
		}
		return l.makeMachines(ctx, r, plans)
	})
	return names, err
}

func (l *Lab) makeMachines(ctx context.Context, r *record, plans []machinePlan) error {
	var made, powered []machineRecord
	for _, plan := range plans {
		if err := errors.Join(writeSeed(l.machineSeed(plan.Name), plan.seed), l.network().PrepareSite(ctx, string(plan.Site))); err != nil {
			return err
		}
		if err := copyImage(ctx, cmp.Or(plan.Image, filepath.Join(r.ImageDir, imageName(plan.Arch))), l.imageOf(plan.machineRecord)); err != nil {
			return err
		}
		made = append(made, plan.machineRecord)
		if !plan.off {
			powered = append(powered, plan.machineRecord)
		}
	}
	if err := each(made, func(m machineRecord) error { return l.driver(*r, m).Flash(ctx) }); err != nil {
		return err
	}
	r.Machines = append(r.Machines, made...)
	if err := l.commit(ctx, r); err != nil {
		return err
	}
	return l.powerOn(ctx, *r, powered)
}

func writeSeed(dir string, files seed.Files) error {
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// each does something to all the machines at the same time.
func each(machines []machineRecord, do func(machineRecord) error) error {
	failures := make([]error, len(machines))
	var group sync.WaitGroup
	for i, m := range machines {
		group.Go(func() {
			if err := do(m); err != nil {
				failures[i] = fmt.Errorf("%s: %w", m.Name, err)
			}
		})
	}
	group.Wait()
	return errors.Join(failures...)
}

// MachineStatus is what the lab knows of a machine without asking it.
type MachineStatus struct {
	Name     string   `json:"name"`
	Kind     Kind     `json:"kind"`
	Arch     string   `json:"arch"`
	Firmware Firmware `json:"firmware,omitempty"`
	Site     Site     `json:"site"`
	MAC      string   `json:"mac"`
	// Address is what DHCP gives the machine.
	Address netip.Addr `json:"address"`
	On      bool       `json:"on"`
	Cut     bool       `json:"cut"`
	// Member is true if the machine's seed lets it join the lab's cluster.
	Member bool `json:"member"`
	// Disk is a file that may be copied or replaced while the machine is off.
	Disk string `json:"disk"`
	// Console is a file that holds the console's output of every boot.
	Console string `json:"console"`
}

// Machines lists the lab's machines in order.
func (l *Lab) Machines() ([]MachineStatus, error) {
	r, err := l.load()
	if err != nil {
		return nil, err
	}
	cfg, err := l.Config()
	if err != nil {
		return nil, err
	}
	var machines []MachineStatus
	for _, m := range r.Machines {
		machines = append(machines, MachineStatus{
			Name: m.Name, Kind: m.Kind, Arch: m.Arch, Firmware: m.Firmware, Site: m.Site, MAC: m.MAC, Address: m.Address,
			On: l.driver(r, m).Running(), Cut: l.network().IsCut(m.Name), Member: l.standing(m, cfg) != outsider,
			Disk: l.disk(m), Console: l.console(m.Name),
		})
	}
	return machines, nil
}

// Machine returns the machine of that name.
func (l *Lab) Machine(name string) (MachineStatus, error) {
	r, err := l.load()
	if err != nil {
		return MachineStatus{}, err
	}
	if _, err := r.find(name); err != nil {
		return MachineStatus{}, err
	}
	machines, err := l.Machines()
	if err != nil {
		return MachineStatus{}, err
	}
	return machines[slices.IndexFunc(machines, func(m MachineStatus) bool { return m.Name == name })], nil
}
