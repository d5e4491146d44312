// Package lab runs clusters on one Linux machine, on a LAN of their own. Its
// machines are containers that boot the image's root file system, or QEMU VMs
// that boot its disk. A lab outlives the process that made it, until Down.
package lab

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// ErrInvalid marks a request that is wrong in itself. Nothing was changed.
var ErrInvalid = errors.New("invalid request")

type invalidError struct{ error }

func (invalidError) Is(target error) bool { return target == ErrInvalid }
func (e invalidError) Unwrap() error      { return e.error }

func invalid(format string, args ...any) error { return invalidError{fmt.Errorf(format, args...)} }

// Kind is how a machine is run.
type Kind string

// The kinds of machine.
const (
	Container Kind = "container"
	QEMU      Kind = "qemu"
)

// Firmware is how a VM boots.
type Firmware string

// The firmware of a VM. BIOS exists only on amd64, where it is the default.
const (
	BIOS Firmware = "bios"
	UEFI Firmware = "uefi"
	// SecureBoot is UEFI with Microsoft's keys, as a PC leaves the factory.
	SecureBoot Firmware = "secure"
)

// Hardware is how a VM differs from the plain one, whose disk and network card are virtio.
type Hardware struct {
	// Bus is the disk's: sd, nvme, sata, usb or scsi. An SD card's whole size must be a power of two.
	Bus string `json:"bus,omitempty"`
	// Card is QEMU's name for a network card, such as e1000e.
	Card string `json:"card,omitempty"`
	// Blank leaves the disk without the image.
	Blank bool `json:"blank,omitempty"`
	// Installer is a file that is booted before the disk: as a CD if it ends in .iso, and else as a USB stick.
	Installer string `json:"installer,omitempty"`
	// Netboot puts the network "first" or "last" in the boot order.
	Netboot  string `json:"netboot,omitempty"`
	Watchdog bool   `json:"watchdog,omitempty"`
	// GuestAgent puts the socket agent.sock beside the disk, for QEMU's agent.
	GuestAgent bool `json:"guestAgent,omitempty"`
}

// Site is a subnet of the lab.
type Site string

// The sites.
const (
	// LAN is 10.77.0.0/24.
	LAN Site = "lan"
	// Routed is 10.77.1.0/24, behind the router: no NAT, but no broadcast or multicast either.
	Routed Site = "routed"
	// Edge is 10.77.2.0/24, behind NAT: it takes no connection from outside.
	Edge Site = "edge"
)

// Machine describes a machine to make. The zero value is a container on the
// LAN with the lab's seed.
type Machine struct {
	Kind Kind
	// Arch is a Go architecture name. It is the host's if empty, and for every container.
	Arch     string
	Firmware Firmware
	Hardware Hardware
	Site     Site
	Seed     Seed
	// DiskSize is the room for data in bytes: 8 GiB if zero. Only what is written is allocated.
	DiskSize int64
	// Memory is in bytes. If it is zero, a container shares the host's, and a VM has 2 GiB, or 1 GiB for armv7.
	Memory int64
	// Image is a raw image to flash it with, instead of the lab's.
	Image string
	// System is a folder with another Linux, such as debootstrap makes. A container then has a copy as its whole disk, and no seed.
	System string
	// Off makes the machine without powering it on.
	Off bool
}

const maxCount = 150

var architectures = []string{"amd64", "arm64", "arm"}

// ParseSpec reads a list such as "3,qemu,qemu:amd64:uefi": a number stands for
// that many containers, and qemu[:ARCH[:FIRMWARE]] for one VM.
func ParseSpec(spec string) ([]Machine, error) {
	var machines []Machine
	for item := range strings.SplitSeq(spec, ",") {
		item = strings.TrimSpace(item)
		if count, err := strconv.Atoi(item); err == nil {
			if count < 1 || count > maxCount {
				return nil, invalid("%q is not a number of machines from 1 to %d", item, maxCount)
			}
			machines = append(machines, slices.Repeat([]Machine{{Kind: Container}}, count)...)
			continue
		}
		parts := strings.Split(item, ":")
		if Kind(parts[0]) != QEMU || len(parts) > 3 || slices.Contains(parts, "") {
			return nil, invalid("%q is not a machine; write a number of containers or qemu[:ARCH[:FIRMWARE]], as in 3,qemu:amd64:uefi", item)
		}
		parts = append(parts, "", "")
		machine := Machine{Kind: QEMU, Arch: parts[1], Firmware: Firmware(parts[2])}
		if err := machine.checkHardware(); err != nil {
			return nil, err
		}
		machines = append(machines, machine)
	}
	return machines, nil
}

func (m Machine) checkHardware() error {
	switch {
	case m.Arch != "" && !slices.Contains(architectures, m.Arch):
		return invalid("%q is not an architecture; choose from %s", m.Arch, strings.Join(architectures, ", "))
	case m.Firmware != "" && m.Firmware != BIOS && m.Firmware != UEFI && m.Firmware != SecureBoot:
		return invalid("%q is not a firmware; choose bios, uefi or secure", m.Firmware)
	case m.Firmware == SecureBoot && m.Arch == "arm":
		return invalid("arm has no Secure Boot; choose uefi")
	case m.Firmware == BIOS && m.Arch != "" && m.Arch != "amd64":
		return invalid("%s has no BIOS; choose uefi", m.Arch)
	}
	return nil
}
