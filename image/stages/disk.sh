#!/bin/bash
# Fills the first slot of the blank disk, and moves it and the bundle to the output folder.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

# The end of a root partition holds the slot's label; see pkg/internal/upgrade/slots.
readonly label_size=65536

(
	cd "$WORK"
	fill boot-a boot.img
	fill root-a root.img "$label_size"
	fill root-a label 0 $((ROOT_MIB * 1048576 - label_size))
	rm boot.img root.img label
)

# The other formats would now be stale. The rename leaves a running lab with the disk that it opened.
rm -f "$OUTPUT".{raw.xz,qcow2,sha256}
sort "$WORK/base-$ARCH/packages" "$PROGRAMS/modules" >"$OUTPUT.packages"
mv "$WORK/bundle" "$OUTPUT.partial"
mv "$OUTPUT.partial" "$OUTPUT.bundle"
mv "$WORK/disk.raw" "$OUTPUT.partial"
mv "$OUTPUT.partial" "$OUTPUT.raw"
