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

variable "kernel" {
  type        = string
  default     = "stable"
  description = "Which of Debian's kernels, with its firmware: stable or backports."
}

variable "packages" {
  type        = list(string)
  default     = []
  description = "Further Debian packages for the root."
}

variable "overlay" {
  type        = string
  default     = ""
  description = "A folder that is laid over the root last."
}

variable "raw_only" {
  type        = bool
  default     = false
  description = "Skips the other formats and the checksums, which the lab and the tests do not need."
}

locals {
  sources = ["null.amd64", "null.arm64", "null.arm"]
  skipped = var.raw_only ? local.sources : []

  suite     = "trixie"
  backports = var.kernel == "backports"

  root_packages = [
    "apparmor", "btrfs-progs", "ca-certificates", "conntrack", "crun", "curl", "dbus", "dmsetup", "e2fsprogs", "efibootmgr", "fdisk",
    "iproute2", "iw", "kmod", "libstdc++6", "mount", "netbase", "netplan-generator", "nfs-common", "nftables", "open-iscsi",
    "openssh-server", "procps", "qemu-guest-agent", "restic", "runc", "sudo", "systemd", "systemd-resolved", "systemd-sysv",
    "systemd-timesyncd", "tzdata", "tzdata-legacy", "udev", "util-linux", "wpasupplicant",
  ]

  # Unpacked for a few of their files, not installed.
  part_packages = ["busybox-static", "catatonit", "drbd-utils", "smartmontools", "wireless-regdb"]

  # Likewise; image/drivers/ says which files.
  firmware_packages = ["firmware-misc-nonfree", "firmware-realtek"]

  tool_packages = [
    "cpio", "cryptsetup-bin", "device-tree-compiler", "dosfstools", "e2fsprogs", "erofs-utils", "fdisk", "grub-common",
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
    # A node that sleeps is a dead one.
    "suspend.target", "hibernate.target", "hybrid-sleep.target", "suspend-then-hibernate.target",
  ]

  # What it takes to reach the root file system. Their dependencies are added.
  initrd_modules = concat(local.backports ? [] : ["crc32c_generic"], [
    "dm-verity", "erofs", "ext4", "overlay", "vfat", "nls_cp437", "nls_ascii",
    "sd_mod", "ahci", "nvme", "mmc_block", "sdhci-pci",
    "usb-storage", "uas", "xhci-pci", "xhci-pci-renesas", "xhci-plat-hcd", "ehci-pci",
    "virtio_pci", "virtio_mmio", "virtio_blk", "virtio_scsi", "virtio_console",
    # For the installer, from a CD or the network.
    "sr_mod", "isofs", "loop",
  ])

  server_modules = [
    "sdhci-acpi", "ufshcd-pci", "qemu_fw_cfg", "hv_storvsc", "pci-hyperv", "xen-blkfront",
    "aacraid", "hpsa", "smartpqi", "megaraid_sas", "mpt3sas", "mpi3mr",
  ]

  pi_packages = ["raspi-firmware", "u-boot-rpi"]

  # The SD card and the USB ports, and what powers and resets them. The watchdog's driver is also what reboots a Pi.
  pi_modules = ["bcm2835", "sdhci-iproc", "dwc2", "phy-generic", "fixed", "gpio-regulator", "reset-raspberrypi", "bcm2835_wdt"]

  # The SD card, and the chip RP1 with its Ethernet.
  pi5_modules = [
    "sdhci-brcmstb", "gpio-brcmstb", "pinctrl-brcmstb-bcm2712",
    "irq-bcm2712-mip", "rp1_pci", "clk-rp1", "pinctrl-rp1", "macb", "broadcom",
  ]

  architectures = {
    amd64 = {
      debian = "amd64"
      kernel = "linux-image-amd64"
      part_packages = [
        "shim-signed", "shim-helpers-amd64-signed", "grub-efi-amd64-signed", "grub-pc-bin", "ipxe", "intel-microcode", "amd64-microcode",
      ]
      firmware_packages = [
        "firmware-amd-graphics", "firmware-intel-graphics", "firmware-iwlwifi", "firmware-mediatek", "firmware-bnx2", "firmware-bnx2x",
      ]
      efi_name = "x64"
      consoles = "console=tty0 console=ttyS0,115200"
      initrd_modules = concat(local.server_modules, [
        "ata_piix", "ata_generic", "vmd", "uhci-hcd", "ohci-pci", "rtsx_pci_sdmmc", "mptspi", "mptsas", "sym53c8xx", "vmw_pvscsi",
      ])
    }
    # On ARM the firmware names the console. The same name is Bluetooth's on one board and the pins' on another.
    arm64 = {
      debian            = "arm64"
      kernel            = "linux-image-arm64"
      part_packages     = concat(["shim-signed", "shim-helpers-arm64-signed", "grub-efi-arm64-signed"], local.pi_packages)
      firmware_packages = ["firmware-brcm80211"]
      efi_name          = "aa64"
      consoles          = ""
      initrd_modules = concat(
        local.server_modules, local.pi_modules, local.backports ? local.pi5_modules : [], ["onboard_usb_dev", "ahci_platform", "dwc3"],
      )
    }
    arm = {
      debian            = "armhf"
      kernel            = "linux-image-armmp"
      part_packages     = concat(["grub-efi-arm-bin"], local.pi_packages)
      firmware_packages = ["firmware-brcm80211"]
      efi_name          = "arm"
      consoles          = ""
      initrd_modules    = local.pi_modules
    }
  }

  environment = {
    for name, arch in local.architectures : name => {
      ARCH              = name
      VERSION           = var.version
      PROGRAMS          = var.programs
      SIGNING_KEY       = var.signing_key
      CACHE             = var.cache
      WORK              = "${var.cache}/work/${name}"
      OUTPUT            = "${var.output}/nodeinit-${name}"
      MIRROR            = var.mirror
      SUITE             = local.suite
      DEBIAN_ARCH       = arch.debian
      KERNEL            = var.kernel
      KERNEL_PACKAGE    = arch.kernel
      ROOT_PACKAGES     = join(" ", concat(local.root_packages, var.packages))
      OWN_PACKAGES      = join(" ", var.packages)
      PART_PACKAGES     = join(" ", concat(local.part_packages, arch.part_packages))
      FIRMWARE_PACKAGES = join(" ", concat(local.firmware_packages, arch.firmware_packages))
      TOOL_PACKAGES     = join(" ", local.tool_packages)
      REMOVED_PACKAGES  = join(" ", local.removed_packages)
      MASKED_UNITS      = join(" ", local.masked_units)
      INITRD_MODULES    = join(" ", concat(local.initrd_modules, arch.initrd_modules))
      EFI_NAME          = arch.efi_name
      CONSOLES          = arch.consoles
      # Later overlays replace the files of earlier ones.
      OVERLAYS    = "base ${name} kubernetes"
      OWN_OVERLAY = var.overlay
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
      "image/stages/drivers.sh",
      "image/stages/initrd.sh",
      "image/stages/root.sh",
      "image/stages/check.sh",
      "image/stages/pi.sh",
      "image/stages/loader.sh",
      "image/stages/blank.sh",
      "image/stages/slot.sh",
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
