//go:build linux

package vm

import (
	"fmt"
	"os"

	"github.com/nodeinit/nodeinit/pkg/internal/lab/proc"
)

// board is the virtual hardware of one architecture.
type board struct {
	program         proc.Program
	machine, memory string
	// emulatedCPU is a model that is quick to emulate.
	emulatedCPU string
	// emulatorOptions follow the name of QEMU's emulator.
	emulatorOptions string
	seedDevice      string
	// firmware lists where distributions keep the UEFI firmware.
	firmware, secureFirmware []firmware
	firmwarePackage          string
}

type firmware struct{ code, vars string }

var boards = map[string]board{
	"amd64": {
		program: proc.Program{Name: "qemu-system-x86_64", DebianPackage: "qemu-system-x86"},
		machine: "q35", memory: "2G", emulatedCPU: "qemu64", seedDevice: "ide-cd,bus=ide.0",
		firmware: []firmware{
			{"/usr/share/OVMF/OVMF_CODE_4M.fd", "/usr/share/OVMF/OVMF_VARS_4M.fd"},
			{"/usr/share/OVMF/OVMF_CODE.fd", "/usr/share/OVMF/OVMF_VARS.fd"},
			{"/usr/share/edk2/x64/OVMF_CODE.4m.fd", "/usr/share/edk2/x64/OVMF_VARS.4m.fd"},
		},
		secureFirmware:  []firmware{{"/usr/share/OVMF/OVMF_CODE_4M.secboot.fd", "/usr/share/OVMF/OVMF_VARS_4M.ms.fd"}},
		firmwarePackage: "ovmf",
	},
	"arm64": {
		program: proc.Program{Name: "qemu-system-aarch64", DebianPackage: "qemu-system-arm"},
		machine: "virt", memory: "2G", emulatedCPU: "cortex-a72", seedDevice: "virtio-blk-pci",
		firmware:        []firmware{{"/usr/share/AAVMF/AAVMF_CODE.fd", "/usr/share/AAVMF/AAVMF_VARS.fd"}},
		secureFirmware:  []firmware{{"/usr/share/AAVMF/AAVMF_CODE.ms.fd", "/usr/share/AAVMF/AAVMF_VARS.ms.fd"}},
		firmwarePackage: "qemu-efi-aarch64",
	},
	"arm": {
		program: proc.Program{Name: "qemu-system-arm", DebianPackage: "qemu-system-arm"},
		machine: "virt,highmem=off", memory: "1G", emulatedCPU: "cortex-a15", seedDevice: "virtio-blk-pci",
		firmware:        []firmware{{"/usr/share/AAVMF/AAVMF32_CODE.fd", "/usr/share/AAVMF/AAVMF32_VARS.fd"}},
		firmwarePackage: "qemu-efi-arm",
		// A voter outgrows the default 1 GiB of translated code, all of which QEMU then throws away.
		emulatorOptions: ",tb-size=2048",
	},
}

func (b board) findFirmware(secure bool) (firmware, error) {
	if secure {
		b.firmware = b.secureFirmware
	}
	for _, candidate := range b.firmware {
		if _, err := os.Stat(candidate.code); err == nil {
			return candidate, nil
		}
	}
	return firmware{}, fmt.Errorf("there is no UEFI firmware at %s; install it (on Debian: apt-get install %s)", b.firmware[0].code, b.firmwarePackage)
}

func (b board) arguments(accelerator string) []string {
	cpu := b.emulatedCPU
	if accelerator == kvm {
		cpu = "host"
	} else {
		accelerator += b.emulatorOptions
	}
	return []string{
		"-nodefaults", "-no-user-config", "-display", "none",
		"-machine", b.machine, "-accel", accelerator, "-cpu", cpu, "-smp", "2", "-m", b.memory,
	}
}
