#!/bin/bash
# Turns the Debian installation into an appliance: no package manager, nothing that belongs to one
# machine, and everything writable moved under /var.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

remove_packages() {
	local package path
	for package in $REMOVED_PACKAGES; do
		[ -e "var/lib/dpkg/info/$package.list" ] || continue
		while read -r path; do
			[ -d ".$path" ] || rm -f ".$path"
		done <"var/lib/dpkg/info/$package.list"
	done
	rm -rf etc/{apt,dpkg,cron.*,init.d,rc?.d,runit,sv,ufw} usr/share/{bash-completion,bug,lintian,perl5,zoneinfo/right,zsh} usr/lib/*/{gconv,libcrun.a}
	# udev reads only what was compiled from these.
	rm -r usr/lib/udev/hwdb.d
	find etc/systemd/system -name 'dpkg-*' -delete
	if [ -z "$OWN_PACKAGES" ] && { compgen -G 'usr/bin/python*' || compgen -G 'usr/bin/apt*'; }; then
		echo "A package brought Python or apt into the image. Take it out of root_packages." >&2
		exit 1
	fi
}

forget_build_machine() {
	rm -f etc/hostname etc/ssh/ssh_host_* etc/iscsi/initiatorname.iscsi etc/{passwd,group,shadow,gshadow}-
	: >etc/machine-id
	ln -sf ../run/systemd/resolve/stub-resolv.conf etc/resolv.conf
	find dev run tmp var -mindepth 1 -delete
}

# The targets are made at boot, by overlays/base/usr/lib/tmpfiles.d/nodeinit.conf.
link_writable_folders() {
	local name
	rm -r root home opt media mnt srv usr/local
	for name in data media mnt srv storage volumes; do
		ln -s "var/host/$name" "$name"
	done
	ln -s ../var/host/local usr/local
	ln -s var/home home
	ln -s var/roothome root
	ln -s var/opt opt
	ln -s ../../var/libexec/kubernetes usr/libexec/kubernetes
	mkdir -p etc/cni/net.d etc/ssh/authorized_keys.d
	# This one expects /root to be a folder.
	rm usr/lib/tmpfiles.d/provision.conf
}

mask_units() {
	local name
	for name in $MASKED_UNITS; do
		ln -sf /dev/null "etc/systemd/system/$name"
	done
	# One would mount partitions by their type, the other would offer sshd without a key.
	rm usr/lib/systemd/system-generators/systemd-{gpt-auto,ssh}-generator
}

# mount.nfs and iscsid.socket start what they need, so a node without such volumes runs none of it.
start_storage_clients_on_demand() {
	SYSTEMD_LOG_LEVEL=err chroot . systemctl --quiet disable rpcbind.{service,socket} nfs-{client.target,blkmap.service} open-iscsi.service
	# It is for a root on iSCSI, and would run a script for each pod's link.
	rm usr/lib/udev/rules.d/70-iscsi-network-interface.rules
}

# The package would load the module at each boot, and most of it is for a later DRBD than the kernel's.
add_drbd_tools() {
	local parts=$WORK/base-$ARCH/parts
	install "$parts/usr/lib/drbd/drbdsetup-84" usr/sbin/drbdsetup
	install -t usr/sbin "$parts/usr/sbin/drbdmeta"
	install -Dm644 -t usr/share/doc/drbd-utils "$parts/usr/share/doc/drbd-utils/copyright"
}

# The package would start a daemon of its own. The program has its table of disks built in, and needs libstdc++6.
add_smartctl() {
	local parts=$WORK/base-$ARCH/parts
	install -t usr/sbin "$parts/usr/sbin/smartctl"
	install -Dm644 -t usr/share/doc/smartmontools "$parts/usr/share/doc/smartmontools/copyright"
}

make_system() (
	cp -a "$WORK/base-$ARCH/root/." "$1"
	cd "$1"
	# The group whose members may use the data partition's reserved blocks.
	chroot . groupadd --gid 2379 reserve
	SYSTEMD_LOG_LEVEL=err chroot . systemctl --quiet enable systemd-networkd.service
	remove_packages
	start_storage_clients_on_demand
	forget_build_machine
	link_writable_folders
	mask_units
	add_drbd_tools
	add_smartctl
)

cached "system-$ARCH" "$(key "$0" -- "$(entry "base-$ARCH")" "$REMOVED_PACKAGES" "$MASKED_UNITS")" make_system
