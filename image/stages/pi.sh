#!/bin/bash
# Gathers in $WORK/pi what a Raspberry Pi reads from the FAT partition, if the overlays name any board.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

settings=$WORK/root/usr/share/nodeinit/pi
environment=$PWD/image/boot/u-boot.env
ubootenv=$PROGRAMS/ubootenv
parts=$WORK/base-$ARCH/parts

# add FILE makes one that a board needs.
add() {
	local name=${1#u-boot-}
	case $1 in
	u-boot-*.bin) "$ubootenv" "$environment" <"$parts/usr/lib/u-boot/${name%.bin}/u-boot.bin" >"$1" ;;
	*.dtbo) mkdir -p overlays && tool dtc --quiet --out-format=dtb <"$settings/bcm2712d0.dtso" >"$1" ;;
	bcm2712?*-rpi-5-b.dtb) make_d0_tree "$1" ;;
	*.dtb) cp "$parts/kernel/$1" . ;;
	*) cp "$parts/usr/lib/raspi-firmware/$1" . ;;
	esac
}

# The kernel has its own tree for the stepping D0, but under a name of the chip that U-Boot does not know.
make_d0_tree() {
	tool fdtoverlay --input bcm2712-rpi-5-b.dtb --output "$1" overlays/bcm2712d0.dtbo
	if ! diff <(describe <"$parts/kernel/bcm2712-d-rpi-5-b.dtb") <(describe <"$1") >&2; then
		echo "The kernel's tree for a Pi 5 with the stepping D0 has changed. Bring bcm2712d0.dtso up to date." >&2
		exit 1
	fi
}

# describe prints a device tree without the names of the board and its pins.
describe() {
	tool dtc --quiet --sort --in-format=dtb --out-format=dts | grep -Pv '^\t(compatible|model) =|gpio-line-names'
}

rm -rf "$WORK/pi" "$WORK/pi.boards"
if [ ! -d "$settings" ]; then
	exit
fi
mkdir "$WORK/pi"
grep -v '^#' "$settings/boards" >"$WORK/pi.boards"
if [ "$KERNEL" != backports ]; then
	sed -i '/^pi-5/d' "$WORK/pi.boards"
fi
cp "$settings/config.txt" "$WORK/pi"
# The firmware may be passed on only with its licence.
cp "$parts/usr/share/doc/raspi-firmware/copyright" "$WORK/pi/firmware-licence.txt"
cd "$WORK/pi"
while read -r _ files; do
	for file in $files; do
		[ -e "$file" ] || add "$file"
	done
done <"$WORK/pi.boards"
