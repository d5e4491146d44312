#!/bin/bash
# Converts the raw disk for hypervisors and for download.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

cd "$(dirname "$OUTPUT")"
name=$(basename "$OUTPUT")

tool qemu-img convert -f raw -O qcow2 "$name.raw" "$name.partial"
mv "$name.partial" "$name.qcow2"
tool xz --threads=0 -9 --stdout "$name.raw" >"$name.partial"
mv "$name.partial" "$name.raw.xz"
