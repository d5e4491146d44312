#!/bin/bash
# Makes the boot loaders: efi.img, the partition with the UEFI loader, the boot scripts and the try counters;
# where there is a BIOS, its boot sector and core; and netboot/, which machines get that boot from the network.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

scripts=$PWD/image/boot
libraries=$WORK/base-$ARCH/parts/usr/lib

# make_grub FORMAT PREFIX OUTPUT [MODULE...] builds all modules in. The prefix names no disk, so GRUB
# stays on the one that it was started from.
make_grub() {
	local format=$1 prefix=$2 output=$3
	shift 3
	cp -rT "$libraries/grub/${format%-eltorito}" modules
	tool grub-mkimage --format="$format" --directory=modules --prefix="$prefix" --output="$output" \
		part_gpt fat ext2 iso9660 loopback normal configfile linux boot loadenv test regexp probe echo sleep reboot "$@"
	rm -r modules
}

# Microsoft has signed shim, and shim checks Debian's signatures. Without Secure Boot it only starts GRUB.
add_signed_loaders() {
	cp "$libraries/shim/shim$EFI_NAME.efi.signed" "files/EFI/BOOT/BOOT${EFI_NAME^^}.EFI"
	# shim stops without this if another system has left a request about keys.
	cp "$libraries/shim/mm$EFI_NAME.efi.signed" "files/EFI/BOOT/mm$EFI_NAME.efi"
	cp "$libraries"/grub/*-signed/"grub$EFI_NAME.efi.signed" "files/EFI/BOOT/grub$EFI_NAME.efi"
	cp "$libraries/shim/shim$EFI_NAME.efi.signed" "netboot/shim$EFI_NAME.efi"
	cp "$libraries"/grub/*-signed/"grubnet$EFI_NAME.efi.signed" "netboot/grub$EFI_NAME.efi"
}

add_bios_loaders() {
	make_grub i386-pc '(,gpt6)/grub' bios-core.img biosdisk serial terminal
	make_grub i386-pc-eltorito /grub files/grub/cdboot.img biosdisk serial terminal
	cp "$libraries/grub/i386-pc/boot.img" bios-boot.img
	cp "$libraries/ipxe/undionly.kpxe" netboot
}

make_loader() (
	cd "$1"
	mkdir -p files/EFI/{BOOT,debian} files/grub netboot
	case $ARCH in
	amd64)
		add_signed_loaders
		add_bios_loaders
		;;
	arm64) add_signed_loaders ;;
	arm) make_grub arm-efi /EFI/debian files/EFI/BOOT/BOOTARM.EFI all_video ;;
	esac
	cp "$scripts/efi.cfg" files/EFI/debian/grub.cfg
	cp "$scripts"/{grub,installer}.cfg files/grub
	tool grub-editenv files/grub/grubenv set a_tries=3 b_tries=0 order=a format=1
	tool mkfs.vfat -F 32 -n NODEINITEFI -C efi.img $((EFI_MIB * 1024)) >/dev/null
	tool mcopy -s -i efi.img files/EFI files/grub ::
	rm -r files
)

cached "loader-$ARCH" "$(key "$0" "$scripts"/{efi,grub,installer}.cfg -- "$(entry "base-$ARCH")" "$EFI_MIB")" make_loader
