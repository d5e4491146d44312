#!/bin/bash
# Bootstraps the two Debian trees, unless the cache has them: the node's packages for the
# target architecture, and the image tools for this machine's.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

# bootstrap DIR PACKAGES [OPTION...]
bootstrap() (
	local dir=$1 packages=$2 fd
	shift 2
	# mmdebstrap 1.3 hands its own descriptors to dash, which knows none above 9. So none may be inherited.
	for fd in /proc/self/fd/*; do
		fd=${fd##*/}
		if [ "$fd" -gt 2 ]; then
			exec {fd}<&-
		fi
	done
	mmdebstrap --mode=root --variant=essential --include="$packages" \
		--aptopt='Acquire::Retries "3"' \
		--dpkgopt='path-exclude=/usr/share/man/*' \
		--dpkgopt='path-exclude=/usr/share/info/*' \
		--dpkgopt='path-exclude=/usr/share/locale/*' \
		--dpkgopt='path-exclude=/usr/share/doc/*' \
		--dpkgopt='path-include=/usr/share/doc/*/copyright' \
		"$@" "$SUITE" "$dir" ${MIRROR:+"$MIRROR"}
)

make_tools() {
	bootstrap "$1" "$TOOL_PACKAGES"
	mkdir "$1/work"
}

# The parts (kernel, GRUB, static programs) are unpacked beside the root rather than installed in
# it, so that their dependencies and install scripts stay out of the image.
make_base() {
	local out=$1 deb hooks=() target=
	mkdir "$out/debs" "$out/parts"
	if [ "$KERNEL" = backports ]; then
		target=--target-release=$SUITE-backports
		# shellcheck disable=SC2016 # mmdebstrap's shell expands the hook.
		hooks+=(--setup-hook='sed -n "1s/ $SUITE / $SUITE-backports /p" "$1/etc/apt/sources.list" >"$1/etc/apt/sources.list.d/backports.list"')
	fi
	# A later kernel's package is in three parts.
	# shellcheck disable=SC2016 # Likewise.
	hooks+=(--customize-hook='
		export APT_CONFIG="$MMDEBSTRAP_APT_CONFIG"
		needs() { apt-cache $TARGET depends "$1" | sed -En "s/^ *Depends: (linux-($2)-[0-9])/\1/p"; }
		fetch() { apt-get -o APT::Sandbox::User=root download "$@"; }
		kernel=$(needs "$KERNEL_PACKAGE" image)
		cd "$DEBS" && fetch $PART_PACKAGES && fetch $TARGET $kernel $(needs "$kernel" "base|binary|modules") $FIRMWARE_PACKAGES')
	DEBS=$out/debs TARGET=$target bootstrap "$out/root" "$ROOT_PACKAGES" --architectures="$DEBIAN_ARCH" --components=main,non-free-firmware "${hooks[@]}"

	# shellcheck disable=SC2016 # These are dpkg's fields.
	local format='${Package} ${Version}\n'
	dpkg-query --admindir="$out/root/var/lib/dpkg" --show --showformat="$format" >"$out/packages"
	for deb in "$out"/debs/*.deb; do
		dpkg-deb --extract "$deb" "$out/parts"
		dpkg-deb --show --showformat="$format" "$deb" >>"$out/packages"
	done
	rm -r "$out/debs"
	gather_kernel "$out/parts"
}

# gather_kernel PARTS puts the kernel's files in one place, wherever its packages have them.
gather_kernel() (
	cd "$1"
	local modules name
	modules=$(echo usr/lib/modules/*)
	mkdir kernel
	for name in vmlinuz config; do
		mv "$(find . -type f \( -path "./boot/$name-*" -o -path "./$modules/$name" \) -print -quit)" "kernel/$name"
	done
	find . -type f -name 'bcm2*-rpi-*.dtb' -exec cp -t kernel {} +
	rm -rf "$modules"/{dtb,System.map}
)

cached tools "$(key "$0" -- "$SUITE" "$TOOL_PACKAGES")" make_tools
cached "base-$ARCH" "$(key "$0" -- "$SUITE" "$ROOT_PACKAGES" "$KERNEL" "$KERNEL_PACKAGE" "$PART_PACKAGES" "$FIRMWARE_PACKAGES")" make_base
