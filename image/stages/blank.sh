#!/bin/bash
# Makes the disk with both slots empty, as a sparse file. The root gets a copy, from which the installer starts.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

# The partition for the BIOS core is the last in the table, and the first on the disk.
readonly core_sector=64 first_sector=8192

# Windows breaks a table whose first usable sector is not 34, as it moves the backup to the end of a card.
# Attribute 48 says that the data partition is blank; see prepare-data in overlays/base.
partition() {
	truncate --size="${DISK_MIB}M" disk.raw
	tool sfdisk --quiet --no-tell-kernel disk.raw <<-TABLE
		label: gpt
		first-lba: 34
		name=nodeinit-seed, start=$first_sector, size=${SEED_MIB}MiB, type=EBD0A0A2-B9E5-4433-87C0-68B6B72699C7
		name=boot-a, size=${BOOT_MIB}MiB, type=linux
		name=root-a, size=${ROOT_MIB}MiB, type=linux
		name=boot-b, size=${BOOT_MIB}MiB, type=linux
		name=root-b, size=${ROOT_MIB}MiB, type=linux
		name=efi, size=${EFI_MIB}MiB, type=uefi
		name=data, type=linux, attrs="GUID:48"
		name=bios, start=$core_sector, size=$((first_sector - core_sector)), type=21686148-6449-6E6F-744E-656564454649
	TABLE
}

# poke OFFSET BYTE overwrites one byte of the disk.
poke() {
	printf '%b' "\\x$(printf %02x "$2")" | dd of=disk.raw bs=1 seek="$1" conv=notrunc status=none
}

# What grub-bios-setup does, which works only on devices.
install_bios_loader() {
	dd if="loader-$ARCH/bios-boot.img" of=disk.raw bs=440 count=1 conv=notrunc status=none
	fill bios "loader-$ARCH/bios-core.img"
	# The boot sector points to the core's first sector, and that one to the rest.
	poke $((0x5c)) "$core_sector"
	poke $((core_sector * 512 + 0x1f4)) $((core_sector + 1))
	# Two NOPs switch on GRUB's workaround for a BIOS that passes the wrong drive number.
	poke $((0x66)) $((0x90))
	poke $((0x67)) $((0x90))
}

# A Pi's firmware reads only the MBR, and wants its FAT partition first. The second entry keeps the GPT valid.
write_hybrid_mbr() {
	tool sfdisk --quiet --no-tell-kernel --label-nested=dos disk.raw <<-TABLE
		start=$first_sector, size=$((SEED_MIB * 2048)), type=c
		start=1, size=$((first_sector - 1)), type=ee
	TABLE
}

# Reads the finished disk as each board would.
check_pi_boards() {
	local start board files file config
	start=$(od --address-radix=n --format=u4 --skip-bytes=454 --read-bytes=4 disk.raw)
	config=$(tool mtype -i "disk.raw@@$((start * 512))" ::config.txt)
	while read -r board files; do
		for file in $files; do
			if ! tool mtype -i "disk.raw@@$((start * 512))" "::$file" </dev/null | cmp -s - "pi/$file" ||
				{ [[ $file == u-boot-* ]] && ! grep -qx "kernel=$file" <<<"$config"; }; then
				echo "The board $board would not find $file on the FAT partition, or config.txt does not start it." >&2
				exit 1
			fi
		done
		echo "The FAT partition has all that $board boots from"
	done <pi.boards
}

(
	cd "$WORK"
	rm -f disk.raw seed.img
	tool mkfs.vfat -F 32 -n NODEINIT -h "$first_sector" -C seed.img $((SEED_MIB * 1024)) >/dev/null
	# The daemon overwrites this in place; see pkg/internal/status/notice.
	printf '%-2047s\n' 'This disk has not been booted yet.' >status.txt
	tool mcopy -i seed.img status.txt ::
	if [ -d pi ]; then
		tool mcopy -s -i seed.img pi/* ::
	fi
	partition
	fill nodeinit-seed seed.img
	fill efi "loader-$ARCH/efi.img"
	if [ -e "loader-$ARCH/bios-core.img" ]; then
		install_bios_loader
	fi
	if [ -d pi ]; then
		write_hybrid_mbr
		check_pi_boards
	fi
	rm status.txt seed.img
	tar --create --sparse --gzip --owner=0 --group=0 --file root/usr/share/nodeinit/blank-disk.tar.gz disk.raw
	cp -r "loader-$ARCH/netboot" root/usr/share/nodeinit
)
