#!/bin/bash
# Makes the two halves of a slot. root.img is erofs followed by its verity hash tree; boot.img
# holds the kernel, the initrd and the root's hash. Neither knows which slot it is written to.
# Their signed label and the two together are the bundle.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

template=$PWD/image/boot/slot.cfg
built=${SOURCE_DATE_EPOCH:-$(date +%s)}
cd "$WORK"
rm -rf boot boot.img root.img

# LZ4 is quick to read on a small CPU, though it leaves the download's xz little to gain.
tool mkfs.erofs --quiet -b 4096 -z lz4hc -C 65536 -T "$built" root.img root
size=$(stat --format=%s root.img)
tool veritysetup format --no-superblock --salt=- --hash=sha256 --data-block-size=4096 --hash-block-size=4096 \
	--data-blocks=$((size / 4096)) --hash-offset="$size" --root-hash-file=root.hash root.img root.img >/dev/null

mkdir boot
cp "base-$ARCH/parts/kernel/vmlinuz" boot
cp "initrd-$ARCH/initrd" boot/initrd
# "gpt" lets the kernel use the backup partition table if a power cut tore the first one.
echo "nodeinit.hash=$(cat root.hash) nodeinit.blocks=$((size / 4096)) gpt panic=10 systemd.crash_action=reboot transparent_hugepage=madvise loglevel=5 $CONSOLES" >boot/args
sed "s/@ARGS@/$(cat boot/args)/" "$template" >boot/slot.cfg
tool mkfs.ext4 -q -b 4096 -N 32 -O ^has_journal,^resize_inode -d boot boot.img "$(($(du -sm --apparent-size boot | cut -f1) + 2))M" >/dev/null

kubernetes=$(sed -n 's|^k8s.io/kubernetes ||p' "$PROGRAMS/modules")
# shellcheck disable=SC2094 # The first "label" is a command.
"$PROGRAMS/signer" label "$SIGNING_KEY" "$ARCH" "$VERSION" "$kubernetes" "$built" boot.img root.img >label
cat label boot.img root.img >bundle

rm -r root images
