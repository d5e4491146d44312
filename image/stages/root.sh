#!/bin/bash
# Lays the drivers, our programs, the system images and the overlays over the system tree. The result shares
# its files with the cache by hard links, so a file is replaced here, never edited.
# shellcheck source=image/stages/lib.sh
. "$(dirname "$0")/lib.sh"

root=$WORK/root
parts=$WORK/base-$ARCH/parts

add_programs() {
	local name
	install -t "$root/usr/bin" "$PROGRAMS"/{nodeinit,nodeinit-proxy,kubernetes,containerd,containerd-shim-runc-v2,ctr,helm}
	install -Dm644 -t "$root/usr/share/nodeinit/gateway-api" "$PROGRAMS"/gateway-api/*.yaml
	install -Dt "$root/usr/lib/cni" "$PROGRAMS"/{bridge,dummy,host-device,ipvlan,loopback,macvlan,ptp,tap,vlan} \
		"$PROGRAMS"/{dhcp,host-local,static,stickyipam} "$PROGRAMS"/{bandwidth,portmap,sbr,tuning,vrf}
	for name in kube-apiserver kube-controller-manager kube-scheduler kube-proxy kubelet kubectl kube-network-policies metrics-server flanneld; do
		ln -s kubernetes "$root/usr/bin/$name"
	done
}

# pack_image NAME [OPTION...] packs the folder NAME.
pack_image() {
	local name=$1
	shift
	"$PROGRAMS/systemimages" -name "nodeinit.internal/$name:stable" -arch "$ARCH" \
		-o "$root/usr/share/nodeinit/images/$name.tar" "$@" "$name"
}

add_system_images() (
	local certificates=etc/ssl/certs/ca-certificates.crt applet
	mkdir -p "$WORK/images" "$root/usr/share/nodeinit/images"
	cd "$WORK/images"

	install -D "$parts/usr/bin/catatonit" pause/catatonit
	pack_image pause -entrypoint '/catatonit -P' -user 65535:65535

	install -D "$PROGRAMS/coredns" coredns/coredns
	install -Dm644 "$root/$certificates" "coredns/$certificates"
	pack_image coredns -entrypoint /coredns -env EDGE_PORT=:9753

	install -D "$parts/usr/bin/busybox" toolbox/bin/busybox
	for applet in $(chroot toolbox /bin/busybox --list | grep -vx busybox); do
		ln -s busybox "toolbox/bin/$applet"
	done
	mkdir toolbox/{etc,root,var}
	mkdir -m 1777 toolbox/tmp
	printf '%s\n' root:x:0:0::/root:/bin/sh nobody:x:65534:65534::/:/bin/false >toolbox/etc/passwd
	printf '%s\n' root:x:0: nogroup:x:65534: >toolbox/etc/group
	pack_image toolbox -cmd sh
)

# Owners and modes are set here so that they do not depend on who made the checkout.
add_overlay() {
	tar --create --directory "$1" --owner=0 --group=0 --mode="$2" . | tar --extract --directory "$root" --keep-directory-symlink --no-overwrite-dir
}

add_overlays() {
	local overlay
	for overlay in $OVERLAYS; do
		add_overlay "overlays/$overlay" u+rw,go=rX,a-s
	done
}

add_own_overlay() {
	local path
	while read -r path; do
		if [ -e "$OWN_OVERLAY/$path" ]; then
			echo "OVERLAY has $path, which on a node is on the data partition. Put its files elsewhere under usr or etc." >&2
			exit 1
		fi
	done < <(echo var && find "$root" -type l -lname '*var/*' -printf '%P\n')
	add_overlay "$OWN_OVERLAY" go-w
}

add_identity() {
	sed -i "\$a IMAGE_ID=nodeinit\nIMAGE_VERSION=\"$VERSION\"\nDEFAULT_HOSTNAME=nodeinit" "$root/usr/lib/os-release"
	install -m644 -t "$root/usr/share/nodeinit" "$PROGRAMS/trusted-keys.pem"
	# systemd never lets the clock start before this file's time.
	install -m644 /dev/null "$root/usr/lib/clock-epoch"
}

rm -rf "$root" "$WORK/images"
cp -al "$WORK/system-$ARCH/" "$root"
cp -al --remove-destination "$WORK/drivers-$ARCH/usr" "$root"
add_programs
add_system_images
add_overlays
if [ -n "$OWN_OVERLAY" ]; then
	add_own_overlay
fi
add_identity
