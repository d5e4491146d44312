#!/bin/bash
# Gathers in $WORK/pi what a Raspberry Pi reads from the FAT partition, if the overlays name any board.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

settings=$WORK/root/usr/share/nodeinit/pi
parts=$WORK/base-$ARCH/parts

# source_of FILE prints where a file that a board needs is among Debian's packages.
source_of() {
	local name=${1#u-boot-}
	case $1 in
	u-boot-*.bin) echo "$parts/usr/lib/u-boot/${name%.bin}/u-boot.bin" ;;
	*.dtb) find "$parts"/usr/lib/linux-image-* -name "$1" ;;
	*) echo "$parts/usr/lib/raspi-firmware/$1" ;;
	esac
}

rm -rf "$WORK/pi" "$WORK/pi.boards"
if [ ! -d "$settings" ]; then
	exit
fi
mkdir "$WORK/pi"
grep -v '^#' "$settings/boards" >"$WORK/pi.boards"
cp "$settings/config.txt" "$WORK/pi"
# The firmware may be passed on only with its licence.
cp "$parts/usr/share/doc/raspi-firmware/copyright" "$WORK/pi/firmware-licence.txt"
while read -r _ files; do
	for file in $files; do
		cp "$(source_of "$file")" "$WORK/pi/$file"
	done
done <"$WORK/pi.boards"
