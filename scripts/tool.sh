#!/bin/bash
# Usage: tool.sh packer|golangci-lint|rclone|helm|traefik
# Prints the path of a tool: the one on PATH, or else one that it installs into the cache.
set -euo pipefail

name=$1
case $name in
# Later releases of Packer cannot be built by `go install`.
packer) conda=packer=1.15.1 module=github.com/hashicorp/packer@v1.9.5 ;;
golangci-lint) conda=golangci-lint=2.12.2 module=github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2 ;;
rclone) conda=rclone=1.73.3 module=github.com/rclone/rclone@v1.73.3 ;;
helm) conda=kubernetes-helm=4.2.0 module=helm.sh/helm/v4/cmd/helm@v4.3.2 ;;
# Its module cannot be built by `go install`, so the benchmark needs it on PATH, or micromamba.
traefik) conda=traefik=3.7.1 module=github.com/traefik/traefik/v3/cmd/traefik@v3.7.1 ;;
*)
	echo "Unknown tool $name. Use packer, golangci-lint, rclone, helm or traefik." >&2
	exit 2
	;;
esac

# The tests use rclone as an S3 server, which Debian's is too old to be.
if [ "$name" != rclone ] && command -v "$name"; then
	exit
fi

CACHE=${CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/nodeinit}
prefix=$CACHE/tools/${conda/=/-}
mkdir -p "$CACHE/tools"
exec {lock}<"$CACHE/tools"
flock "$lock"
if [ ! -e "$prefix/installed" ]; then
	echo "Installing $name into $prefix"
	rm -rf "$prefix"
	if ! { command -v micromamba >/dev/null && micromamba create -qy -p "$prefix" --override-channels -c conda-forge "$conda"; }; then
		GOBIN=$prefix/bin go install "$module"
	fi
	touch "$prefix/installed"
fi >&2
echo "$prefix/bin/$name"
