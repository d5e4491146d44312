# shellcheck shell=bash
# Shared by the stages. Packer runs them as root, from the top of the checkout, with the
# variables that packer/nodeinit.pkr.hcl lists.
set -euo pipefail
umask 022
export LC_ALL=C PATH=$PATH:/usr/sbin:/sbin

# shellcheck source=scripts/cache.sh
. scripts/cache.sh

# cached NAME KEY COMMAND links $WORK/NAME to the cache's entry, which COMMAND makes if it is missing.
cached() {
	local name=$1
	cache_entry "$CACHE/trees/$name" "$2" "$3"
	ln -sfn "$CACHE/trees/$name/$2" "$WORK/$name"
}

# tool COMMAND... runs a program of the tools tree. It sees only the current directory, so its
# paths must be relative. The mounts are private and end with it.
tool() {
	# shellcheck disable=SC2016 # The inner shell expands these.
	unshare --mount sh -ec '
		mount --bind . "$0/work"
		mount --rbind /dev "$0/dev"
		mount --rbind /proc "$0/proc"
		exec chroot "$0" env --chdir=/work PATH=/usr/sbin:/usr/bin TMPDIR=/tmp "$@"' "$(realpath "$WORK/tools")" "$@"
}

# entry NAME prints the key of a tree that an earlier stage linked, for the keys of those made from it.
entry() {
	basename "$(readlink "$WORK/$1")"
}

# The size of each partition in MiB. An upgrade never changes the layout, so these are final.
# shellcheck disable=SC2034 # Each stage uses some.
readonly SEED_MIB=256 BOOT_MIB=128 ROOT_MIB=1536 EFI_MIB=64 DISK_MIB=4096

# fill NAME FILE [SPARE [OFFSET]] copies a file into a partition of disk.raw, and leaves SPARE bytes of that free.
fill() {
	local start sectors
	read -r start sectors _ < <(tool sfdisk --list --output Start,Sectors,Name disk.raw | grep " $1\$")
	if [ "$(stat --format=%s "$2")" -gt $((sectors * 512 - ${3:-0} - ${4:-0})) ]; then
		echo "$2 is larger than the partition $1 ($((sectors / 2048)) MiB). Take something out of the image." >&2
		exit 1
	fi
	dd if="$2" of=disk.raw bs=1M seek=$((start * 512 + ${4:-0})) oflag=seek_bytes conv=notrunc,sparse status=none
}
