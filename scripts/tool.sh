#!/bin/bash
# Usage: tool.sh packer|golangci-lint|rclone|helm|traefik|ntfy|promtool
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
# The same holds for the suite of alerts.
ntfy) conda=ntfy=2.21.0 module=heckel.io/ntfy/v2@v2.21.0 ;;
# Neither conda-forge nor `go install` has it. Before Debian 13 it is in the server's package, which would start a server if installed.
promtool) debs='promtool prometheus' ;;
*)
	echo "Unknown tool $name. Use packer, golangci-lint, rclone, helm, traefik, ntfy or promtool." >&2
	exit 2
	;;
esac

# The tests use rclone as an S3 server, which Debian's is too old to be.
if [ "$name" != rclone ] && command -v "$name"; then
	exit
fi

CACHE=${CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/nodeinit}
release=${conda:-$name}
prefix=$CACHE/tools/${release/=/-}

# unpack takes the tool out of the first of its Debian packages that exists.
unpack() (
	mkdir -p "$prefix/bin"
	cd "$prefix"
	for package in $debs; do
		if apt-get -qq download "$package" 2>/dev/null; then
			dpkg-deb --fsys-tarfile ./*.deb | tar -x -C bin --strip-components=3 "./usr/bin/$name" && rm ./*.deb
			return
		fi
	done
	return 1
)

mkdir -p "$CACHE/tools"
exec {lock}<"$CACHE/tools"
flock "$lock"
if [ ! -e "$prefix/installed" ]; then
	echo "Installing $name into $prefix"
	rm -rf "$prefix"
	if [ -n "${debs:-}" ]; then
		# A fresh machine may have no lists of packages yet.
		if ! unpack && ! { "$(dirname "$0")/as-root.sh" apt-get -q update || true; unpack; }; then
			echo "Cannot get $name with apt. Put it on PATH."
			exit 1
		fi
	elif ! { command -v micromamba >/dev/null && micromamba create -qy -p "$prefix" --override-channels -c conda-forge "$conda"; }; then
		GOBIN=$prefix/bin go install "$module"
	fi
	touch "$prefix/installed"
fi >&2
echo "$prefix/bin/$name"
