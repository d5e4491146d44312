#!/bin/bash
# Makes the initrd: one script, busybox, two of Debian's programs and the listed modules.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

system=$WORK/system-$ARCH/
release=$(basename "$system"/usr/lib/modules/*)
init=$PWD/image/boot/init

copy_from_system() {
	local path
	while read -r path; do
		install -D "$system/$path" "tree/$path"
	done
}

add_programs() {
	local program
	install -D "$WORK/base-$ARCH/parts/usr/bin/busybox" tree/usr/bin/busybox
	install "$init" tree/init
	for program in /usr/sbin/blkid /usr/sbin/dmsetup; do
		echo "$program"
		chroot "$system" ld.so --list "$program" | grep -o '/[^ ]*'
	done | sort -u | copy_from_system
}

# The modules are unpacked because the whole archive compresses better and loads faster.
add_modules() {
	# shellcheck disable=SC2086 # A list of words.
	(cd "$system" && tool modprobe --dirname . --set-version "$release" --show-depends --all $INITRD_MODULES) |
		sed -n 's|^insmod .*/lib/modules/\([^ ]*\).*|/lib/modules/\1|p' | sort -u | copy_from_system
	cp "$system/usr/lib/modules/$release"/modules.{order,builtin,builtin.modinfo} "tree/lib/modules/$release"
	tool find tree -name '*.ko.xz' -exec unxz {} +
	tool depmod --basedir tree "$release"
}

make_initrd() (
	cd "$1"
	mkdir -p tree/{dev,proc,run,sys,sysroot,usr/lib}
	ln -s usr/lib tree/lib
	mknod tree/dev/console c 5 1
	add_programs
	add_modules
	tool bash -eo pipefail -c 'cd tree && find . | sort | cpio --quiet --create --format=newc --reproducible | zstd -q -12' >initrd
	rm -r tree
)

cached "initrd-$ARCH" "$(key "$0" "$init" -- "$(entry "system-$ARCH")" "$INITRD_MODULES")" make_initrd
