#!/bin/bash
# Usage: as-root.sh COMMAND...
# Runs a command as root, keeping the caller's PATH and the settings that the build and the tests read.
set -euo pipefail

export PATH=$PATH:/usr/sbin:/sbin
if [ "$(id -u)" = 0 ]; then
	exec "$@"
fi
if ! command -v sudo >/dev/null; then
	echo "$1 needs root, and there is no sudo. Install sudo, or run make as root." >&2
	exit 1
fi

settings=()
for name in PATH CHECKPOINT_DISABLE SOURCE_DATE_EPOCH DEBIAN_FRONTEND {http,https,no}_proxy "${!NODEINIT_@}"; do
	if [ -n "${!name:-}" ]; then
		settings+=("$name=${!name}")
	fi
done
exec sudo env "${settings[@]}" "$@"
