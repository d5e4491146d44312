#!/bin/bash
# Fails the build if the root holds a program for another CPU, or the kernel cannot limit a pod's memory.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

"$PROGRAMS/checkroot" "$ARCH" "$WORK/root"

if ! grep -qx CONFIG_MEMCG=y "$WORK/base-$ARCH/parts/kernel/config"; then
	echo "The kernel has no memory cgroup, without which the kubelet does not start." >&2
	exit 1
fi
