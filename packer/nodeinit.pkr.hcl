# The node image. `make image` compiles the Go programs and then runs this template as root.
# Nothing is booted to build it: each stage is a script that works on plain files.

packer {
  required_version = ">= 1.9.5"
}

variable "version" {
  type        = string
  description = "The version that the image reports."
}

variable "programs" {
  type        = string
  description = "The folder that scripts/programs.sh filled for this architecture."
}

variable "signing_key" {
  type        = string
  description = "The file with the private key that signs the bundle."
}

variable "cache" {
  type        = string
  description = "The folder for cached trees and work in progress."
}

variable "output" {
  type    = string
  default = "dist"
}

variable "mirror" {
  type        = string
  default     = ""
  description = "A Debian mirror to use instead of mmdebstrap's default."
}

variable "raw_only" {
  type        = bool
  default     = false
  description = "Skips the other formats and the checksums, which the lab and the tests do not need."
}

locals {
  sources = ["null.amd64", "null.arm64", "null.arm"]
  skipped = var.raw_only ? local.sources : []

  suite = "trixie"

  root_packages = [
    "apparmor", "btrfs-progs", "ca-certificates", "conntrack", "crun", "curl", "dbus", "dmsetup", "e2fsprogs", "fdisk",
    "iproute2", "iw", "kmod", "mount", "netbase", "netplan-generator", "nfs-common", "nftables", "open-iscsi",
    "openssh-server", "procps", "restic", "runc", "sudo", "systemd", "systemd-resolved", "systemd-sysv",
    "systemd-timesyncd", "tzdata", "tzdata-legacy", "udev", "util-linux", "wpasupplicant",
  ]

  # Unpacked for a few of their files, not installed.
  part_packages = ["busybox-static", "catatonit", "drbd-utils"]

  tool_packages = [
    "cpio", "cryptsetup-bin", "dosfstools", "e2fsprogs", "erofs-utils", "fdisk", "grub-common",
    "kmod", "mtools", "qemu-utils", "xz-utils", "zstd",
  ]

  # Needed only to install the packages above; their files are removed afterwards.
  removed_packages = ["adduser", "debconf", "dpkg", "perl-base", "ucf"]

  masked_units = [
    # Nobody logs in at the console.
    "autovt@.service", "console-getty.service", "getty-static.service", "getty@.service",
    "serial-getty@.service",
    # The daemon waits for the network itself, and says so.
    "systemd-networkd-wait-online.service",
    # Their work was done at build time.
    "ldconfig.service", "systemd-firstboot.service", "systemd-hwdb-update.service",
    "systemd-journal-catalog-update.service", "systemd-sysusers.service", "systemd-update-done.service",
    # These would flush kube-proxy's rules, put host keys in /etc, or look for LVM.
    "nftables.service", "sshd-keygen.service", "e2scrub_all.timer", "e2scrub_reap.service",
    # It would load profiles for desktop programs and for the runtimes. containerd loads the pods' own.
    "apparmor.service",
    # netplan starts one for each Wi-Fi link instead.
    "wpa_supplicant.service",
  ]

  # What it takes to reach the root file system. Their dependencies are added.
  initrd_modules = [
    "dm-verity", "erofs", "ext4", "overlay", "crc32c_generic",
    "sd_mod", "ahci", "nvme", "mmc_block", "sdhci-pci",
    "usb-storage", "uas", "xhci-pci", "ehci-pci",
    "virtio_pci", "virtio_mmio", "virtio_blk", "virtio_scsi", "virtio_console",
  ]

  pi_packages = ["firmware-brcm80211", "raspi-firmware", "u-boot-rpi", "wireless-regdb"]

  # The SD card and the USB ports, and what powers and resets them.
  pi_modules = ["bcm2835", "sdhci-iproc", "dwc2", "phy-generic", "fixed", "gpio-regulator", "reset-raspberrypi"]

  # A Pi 3 or 4 has its console on ttyS1; a Pi 2 and a VM have it on ttyAMA0.
  arm_consoles = ["ttyS1", "ttyAMA0"]

  architectures = {
    amd64 = {
      debian        = "amd64"
      kernel        = "linux-image-amd64"
      part_packages = ["grub-efi-amd64-bin", "grub-pc-bin", "wireless-regdb"]
      efi_platform  = "x86_64-efi"
      efi_loader    = "BOOTX64.EFI"
      consoles      = ["ttyS0"]
      initrd_modules = [
        "sdhci-acpi", "qemu_fw_cfg", "ata_piix", "ata_generic", "vmd", "uhci-hcd", "ohci-pci", "rtsx_pci_sdmmc",
        "mptspi", "mptsas", "mpt3sas", "megaraid_sas", "sym53c8xx",
        "hv_storvsc", "vmw_pvscsi", "xen-blkfront",
      ]
    }
    arm64 = {
      debian         = "arm64"
      kernel         = "linux-image-arm64"
      part_packages  = concat(["grub-efi-arm64-bin"], local.pi_packages)
      efi_platform   = "arm64-efi"
      efi_loader     = "BOOTAA64.EFI"
      consoles       = local.arm_consoles
      initrd_modules = concat(["sdhci-acpi", "qemu_fw_cfg", "hv_storvsc", "xen-blkfront"], local.pi_modules)
    }
    arm = {
      debian         = "armhf"
      kernel         = "linux-image-armmp"
      part_packages  = concat(["grub-efi-arm-bin"], local.pi_packages)
      efi_platform   = "arm-efi"
      efi_loader     = "BOOTARM.EFI"
      consoles       = local.arm_consoles
      initrd_modules = local.pi_modules
    }
  }

  environment = {
    for name, arch in local.architectures : name => {
      ARCH             = name
      VERSION          = var.version
      PROGRAMS         = var.programs
      SIGNING_KEY      = var.signing_key
      CACHE            = var.cache
      WORK             = "${var.cache}/work/${name}"
      OUTPUT           = "${var.output}/nodeinit-${name}"
      MIRROR           = var.mirror
      SUITE            = local.suite
      DEBIAN_ARCH      = arch.debian
      KERNEL_PACKAGE   = arch.kernel
      ROOT_PACKAGES    = join(" ", local.root_packages)
      PART_PACKAGES    = join(" ", concat(local.part_packages, arch.part_packages))
      TOOL_PACKAGES    = join(" ", local.tool_packages)
      REMOVED_PACKAGES = join(" ", local.removed_packages)
      MASKED_UNITS     = join(" ", local.masked_units)
      INITRD_MODULES   = join(" ", concat(local.initrd_modules, arch.initrd_modules))
      EFI_PLATFORM     = arch.efi_platform
      EFI_LOADER       = arch.efi_loader
      SERIAL_CONSOLES  = join(" ", formatlist("console=%s,115200", arch.consoles))
      # Later overlays replace the files of earlier ones.
      OVERLAYS = "base ${name} kubernetes"
    }
  }
}

source "null" "amd64" {
  communicator = "none"
}

source "null" "arm64" {
  communicator = "none"
}

source "null" "arm" {
  communicator = "none"
}

build {
  sources = ["null.amd64", "null.arm64", "null.arm"]

  provisioner "shell-local" {
    env = local.environment[source.name]
    scripts = [
      "image/stages/debian.sh",
      "image/stages/system.sh",
      "image/stages/initrd.sh",
      "image/stages/root.sh",
      "image/stages/check.sh",
      "image/stages/pi.sh",
      "image/stages/slot.sh",
      "image/stages/loader.sh",
      "image/stages/disk.sh",
    ]
  }

  post-processor "shell-local" {
    except = local.skipped
    env    = local.environment[source.name]
    script = "image/stages/formats.sh"
  }

  post-processors {
    post-processor "artifice" {
      except = local.skipped
      files  = formatlist("${local.environment[source.name].OUTPUT}.%s", ["raw", "raw.xz", "qcow2", "bundle", "packages"])
    }

    post-processor "checksum" {
      except              = local.skipped
      checksum_types      = ["sha256"]
      output              = "${local.environment[source.name].OUTPUT}.sha256"
      keep_input_artifact = true
    }
  }
}
