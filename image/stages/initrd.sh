#!/bin/bash
# Makes the initrd: one script, busybox, two of Debian's programs and the listed modules, after the CPUs' microcode.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

system=$WORK/system-$ARCH/
drivers=$WORK/drivers-$ARCH/
parts=$WORK/base-$ARCH/parts
release=$(basename "$drivers"/usr/lib/modules/*)
init=$PWD/image/boot/init

copy_from() {
	local path
	while read -r path; do
		install -D "$1/$path" "tree/$path"
	done
}

add_programs() {
	local program
	install -D "$parts/usr/bin/busybox" tree/usr/bin/busybox
	install "$init" tree/init
	for program in /usr/sbin/blkid /usr/sbin/dmsetup; do
		echo "$program"
		chroot "$system" ld.so --list "$program" | grep -o '/[^ ]*'
	done | sort -u | copy_from "$system"
}

# The modules are unpacked because the whole archive compresses better and loads faster.
add_modules() {
	# shellcheck disable=SC2086 # A list of words.
	(cd "$drivers" && tool modprobe --dirname . --set-version "$release" --show-depends --all $INITRD_MODULES) |
		sed -n 's|^insmod .*/lib/modules/\([^ ]*\).*|/lib/modules/\1|p' | sort -u | copy_from "$drivers"
	cp "$drivers/usr/lib/modules/$release"/modules.{order,builtin,builtin.modinfo} "tree/lib/modules/$release"
	tool find tree -name '*.ko.xz' -exec unxz {} +
	tool depmod --basedir tree "$release"
}

# The kernel looks for it in an archive that is not packed, before all else.
pack_microcode() {
	local folder=early/kernel/x86/microcode
	mkdir -p "$folder"
	cat "$parts"/usr/lib/firmware/amd-ucode/*.bin >"$folder/AuthenticAMD.bin"
	# Several CPUs share one file. Xeons since 2021 would take more room than all the rest, and their makers update the firmware.
	find "$parts/usr/lib/firmware/intel-ucode" -type f -regextype egrep ! -regex '.*/06-(6a|6c|8f|ad|ae|af|cf)-.*' -exec sha256sum {} + |
		sort | uniq --check-chars=64 | cut -c67- | xargs -d '\n' cat >"$folder/GenuineIntel.bin"
	pack early
	rm -r early
}

pack() {
	# shellcheck disable=SC2016 # The inner shell expands it.
	tool bash -eo pipefail -c 'cd "$0" && find . | sort | cpio --quiet --create --format=newc --reproducible' "$1"
}

make_initrd() (
	cd "$1"
	mkdir -p tree/{dev,medium,proc,run,sys,sysroot,usr/lib}
	ln -s usr/lib tree/lib
	mknod tree/dev/console c 5 1
	add_programs
	add_modules
	if [ "$ARCH" = amd64 ]; then
		pack_microcode >initrd
	fi
	pack tree | tool zstd -q -15 >>initrd
	rm -r tree
)

cached "initrd-$ARCH" "$(key "$0" "$init" -- "$(entry "drivers-$ARCH")" "$INITRD_MODULES")" make_initrd
