#!/bin/bash
# Makes the two halves of a slot. root.img is erofs followed by its verity hash tree; boot.img
# holds the kernel, the initrd and the root's hash. Neither knows which slot it is written to.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

template=$PWD/image/boot/slot.cfg
cd "$WORK"
rm -rf boot boot.img root.img

tool mkfs.erofs --quiet -b 4096 -z lz4 -C 65536 -T "${SOURCE_DATE_EPOCH:-$(date +%s)}" root.img root
size=$(stat --format=%s root.img)
tool veritysetup format --no-superblock --salt=- --hash=sha256 --data-block-size=4096 --hash-block-size=4096 \
	--data-blocks=$((size / 4096)) --hash-offset="$size" --root-hash-file=root.hash root.img root.img >/dev/null

mkdir boot
cp "base-$ARCH"/parts/boot/vmlinuz-* boot/vmlinuz
cp "initrd-$ARCH/initrd" boot/initrd
sed -e "s/@HASH@/$(cat root.hash)/" -e "s/@BLOCKS@/$((size / 4096))/" -e "s/@SERIAL@/$SERIAL_CONSOLES/" \
	"$template" >boot/slot.cfg
tool mkfs.ext4 -q -b 4096 -O ^has_journal -d boot boot.img "${BOOT_MIB}M" >/dev/null

rm -r root images
