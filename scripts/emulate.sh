#!/bin/bash
# Usage: emulate.sh ARCH COMMAND...
# Runs a command, as root, on a kernel that can start ARCH's programs. If that takes qemu-user and
# the machine has not registered it, it is registered for as long as the command runs.
set -euo pipefail

arch=$1
shift
case $arch in
amd64) debian=amd64 emulator=qemu-x86_64 ;;
arm64) debian=arm64 emulator=qemu-aarch64 ;;
arm) debian=armhf emulator=qemu-arm ;;
esac
if [ "$debian" = "$(dpkg --print-architecture)" ] || arch-test "$debian" >/dev/null; then
	exec "$@"
fi

formats=$(mktemp -d)
trap 'echo -1 >"$formats/$emulator"; umount "$formats"; rmdir "$formats"' EXIT
mount -t binfmt_misc binfmt_misc "$formats"
cat "/usr/lib/binfmt.d/$emulator.conf" >"$formats/register"
"$@"
