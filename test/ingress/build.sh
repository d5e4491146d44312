#!/bin/bash
# Usage: build.sh FOLDER
# Builds what the ingress suite runs into FOLDER. Its laptop is a Debian with Avahi and Chromium, so that the host needs neither.
set -euo pipefail

mkdir -p "$1"
folder=$(realpath "$1")
go -C test/ingress/tools build -o "$folder/" tool
go -C test/ingress/tools test -c -o "$folder/gateway.test"
go build -o "$folder/" ./test/ingresstest/app

if [ ! -d "$folder/laptop" ]; then
	scripts/as-root.sh rm -rf --one-file-system "$folder/partial"
	scripts/as-root.sh unshare --mount mmdebstrap --mode=root --variant=essential \
		--include=avahi-daemon,libnss-mdns,curl,chromium,libnss3-tools trixie "$folder/partial" ${MIRROR:+"$MIRROR"}
	scripts/as-root.sh mv "$folder/partial" "$folder/laptop"
fi
