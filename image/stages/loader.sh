#!/bin/bash
# Makes GRUB: efi.img, the partition with the UEFI loader, the boot script and the try counters;
# and, where there is a BIOS, its boot sector and core.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

script=$PWD/image/boot/grub.cfg

# make_grub PLATFORM OUTPUT [MODULE...] builds all modules in. The prefix names no disk, so GRUB
# stays on the one that it was started from.
make_grub() {
	local platform=$1 output=$2
	shift 2
	cp -r "$WORK/base-$ARCH/parts/usr/lib/grub/$platform" .
	tool grub-mkimage --format="$platform" --directory="$platform" --prefix='(,gpt6)/grub' --output="$output" \
		part_gpt fat ext2 normal configfile linux boot loadenv test eval regexp probe echo sleep reboot "$@"
}

make_loader() (
	cd "$1"
	mkdir -p files/EFI/BOOT files/grub
	make_grub "$EFI_PLATFORM" "files/EFI/BOOT/$EFI_LOADER" all_video
	cp "$script" files/grub/grub.cfg
	tool grub-editenv files/grub/grubenv set a_tries=3 b_tries=0 order=a format=1
	tool mkfs.vfat -F 32 -n NODEINITEFI -C efi.img $((EFI_MIB * 1024)) >/dev/null
	tool mcopy -s -i efi.img files/EFI files/grub ::

	if [ "$ARCH" = amd64 ]; then
		make_grub i386-pc bios-core.img biosdisk serial terminal
		cp i386-pc/boot.img bios-boot.img
	fi
	rm -rf files i386-pc "$EFI_PLATFORM"
)

cached "loader-$ARCH" "$(key "$0" "$script" -- "$(entry "base-$ARCH")" "$EFI_MIB")" make_loader
