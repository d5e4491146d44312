# shellcheck shell=sh
# Finds partitions on the disk that the system booted from, whatever other disks are attached.

# disk_of PARTITION prints the name of its disk: sda for /dev/sda3.
disk_of() {
	basename "$(realpath "/sys/class/block/${1##*/}/..")"
}

# partition_named DISK NAME prints the device name of the partition with that GPT name.
partition_named() {
	uevent=$(grep -lx "PARTNAME=$2" "/sys/block/$1/$1"*/uevent) || {
		echo "/dev/$1 has no partition named $2" >&2
		return 1
	}
	basename "${uevent%/uevent}"
}
