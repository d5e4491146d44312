#!/bin/bash
# Usage: imager-manifest.sh
# Lists the compressed ARM images of dist/ for Raspberry Pi Imager, which customises only images that a manifest names.
# DOWNLOAD_URL is the folder that they will be served from.
set -euo pipefail

base=${DOWNLOAD_URL:-file://$PWD/dist}
base=${base// /%20}
if [[ $base == *[\"\\]* ]]; then
	echo "$base has a quote or a backslash. Set DOWNLOAD_URL to a plain URL." >&2
	exit 2
fi

checksum() {
	awk -v name="$2" '$2 == name {print $1}' "dist/nodeinit-$1.sha256"
}

# entry ARCH BITS DEVICES
entry() {
	local raw=nodeinit-$1.raw
	cat <<-JSON
		{
		  "name": "nodeinit ($2-bit)",
		  "description": "A Kubernetes node. Afterwards, copy your seed to the card as nodeinit.yaml.",
		  "icon": "",
		  "url": "${base%/}/$raw.xz",
		  "release_date": "$(date --utc --reference="dist/$raw" +%F)",
		  "extract_size": $(stat --format=%s "dist/$raw"),
		  "extract_sha256": "$(checksum "$1" "$raw")",
		  "image_download_size": $(stat --format=%s "dist/$raw.xz"),
		  "image_download_sha256": "$(checksum "$1" "$raw.xz")",
		  "init_format": "cloudinit",
		  "devices": [$3]
		}
	JSON
}

entries=()
if [ -e dist/nodeinit-arm64.sha256 ]; then
	devices='"pi4-64bit", "pi3-64bit"'
	# Only the backports kernel has this package, and the Pi 5's drivers.
	if grep -q '^linux-modules-' dist/nodeinit-arm64.packages; then
		devices+=', "pi5-64bit"'
	fi
	entries+=("$(entry arm64 64 "$devices")")
fi
if [ -e dist/nodeinit-arm.sha256 ]; then
	entries+=("$(entry arm 32 '"pi3-32bit", "pi2-32bit"')")
fi
if [ ${#entries[@]} = 0 ]; then
	rm -f dist/rpi-imager.json
	exit
fi

IFS=,
cat >dist/rpi-imager.json <<-JSON
	{"imager": {"devices": [
	  {"name": "Raspberry Pi 5", "description": "5 B, from an SD card", "tags": ["pi5-64bit"], "matching_type": "exclusive"},
	  {"name": "Raspberry Pi 4", "description": "4 B, 400 and Compute Module 4", "tags": ["pi4-64bit"], "matching_type": "exclusive"},
	  {"name": "Raspberry Pi 3", "description": "3 B and B+", "tags": ["pi3-64bit", "pi3-32bit"], "matching_type": "exclusive"},
	  {"name": "Raspberry Pi 2", "description": "2 B", "tags": ["pi2-32bit"], "matching_type": "exclusive"}
	]}, "os_list": [
	${entries[*]}
	]}
JSON
