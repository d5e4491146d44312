#!/bin/bash
# Usage: install.sh image|cross|dist|lint|lab|test|race|qemu|apps|browser|faults|bench...
# Installs the Debian or Ubuntu packages that those jobs need and this machine lacks,
# and for the tests an S3 server.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

# Each need is a package and the command or file that shows it to be there.
needs=()
for job; do
	case $job in
	image) needs+=(mmdebstrap:mmdebstrap debian-archive-keyring:/usr/share/keyrings/debian-archive-keyring.gpg) ;;
	cross) needs+=(qemu-user-static:/usr/lib/binfmt.d/qemu-arm.conf arch-test:arch-test) ;;
	dist) needs+=(zip:zip) ;;
	lint) needs+=(shellcheck:shellcheck eslint:eslint node-typescript:tsc) ;;
	lab) needs+=(dnsmasq-base:dnsmasq nftables:nft iproute2:ip e2fsprogs:mkfs.ext4) ;;
	test) needs+=(haproxy:haproxy xorriso:xorriso genisoimage:genisoimage mtools:mcopy dosfstools:mkfs.vfat
		cloud-image-utils:cloud-localds fdisk:sfdisk git:git docker-registry:docker-registry
		xz-utils:xz zstd:zstd unzip:unzip openssl:openssl nftables:nft iproute2:ip) ;;
	race) needs+=(gcc:gcc libc6-dev:/usr/include/stdlib.h) ;;
	apps) needs+=(curl:curl tgt:tgtd tinyproxy-bin:tinyproxy) ;;
	browser) needs+=(chromium:chromium fonts-inter:/usr/share/doc/fonts-inter) ;;
	faults) needs+=(strace:strace) ;;
	bench) needs+=(wrk:wrk) ;;
	qemu) needs+=(qemu-system-x86:qemu-system-x86_64 qemu-utils:qemu-img device-tree-compiler:fdtget kmod:modprobe cpio:cpio ovmf:/usr/share/OVMF
		qemu-system-arm:qemu-system-aarch64 qemu-efi-aarch64:/usr/share/AAVMF/AAVMF_CODE.fd qemu-efi-arm:/usr/share/AAVMF/AAVMF32_CODE.fd) ;;
	*)
		echo "Unknown job $job. Use image, cross, dist, lint, lab, test, race, qemu, apps, browser, faults or bench." >&2
		exit 2
		;;
	esac
done

if [[ " $* " == *" test "* ]]; then
	scripts/tool.sh rclone >/dev/null
fi

missing=()
for need in "${needs[@]}"; do
	sign=${need#*:}
	if [[ $sign == /* && ! -e $sign ]] || { [[ $sign != /* ]] && ! command -v "$sign" >/dev/null; }; then
		missing+=("${need%%:*}")
	fi
done
if [ ${#missing[@]} = 0 ]; then
	exit
fi
if ! command -v apt-get >/dev/null; then
	echo "This machine lacks ${missing[*]}, and has no apt. Install them with its package manager." >&2
	exit 1
fi

echo "Installing ${missing[*]}"
export DEBIAN_FRONTEND=noninteractive
# One unreachable third-party source fails the update but not the install.
scripts/as-root.sh apt-get -q update || true
scripts/as-root.sh apt-get -qy -o DPkg::Lock::Timeout=300 install --no-install-recommends "${missing[@]}"

# The tests start their own servers, so the services that the packages just started are not wanted.
for service in haproxy docker-registry tgt; do
	if [[ " ${missing[*]} " == *" $service "* && -d /run/systemd/system ]]; then
		scripts/as-root.sh systemctl disable --now "$service.service"
	fi
done
