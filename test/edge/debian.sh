#!/bin/bash
# Usage: debian.sh FOLDER
# Makes what stands in for a user's own machine and for the public registries: in FOLDER/root a Debian with containerd,
# the kubelet and kubeadm, and beside it the layers of kube-proxy's and flannel's images. Run it as root, after `make image-raw`.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

programs=$PWD/bin/image-$(go env GOHOSTARCH)
files=$PWD/test/edge/testdata/debian
mkdir -p "$1/module"
cp image/upstream/go.{mod,sum} "$1/module"
cd "$1"

# Flannel's own main, less the backends that need more modules.
(
	cd module
	grep -vE 'pkg/backend/(tencentvpc|ipsec|wireguard|udp)"' "$(go list -m -f '{{.Dir}}' github.com/flannel-io/flannel)/main.go" >main.go
	go build -mod=mod -o ../flanneld .
	version=$(go list -m -f '{{.Version}}' k8s.io/kubernetes)
	go build -mod=mod -ldflags "-s -w -X k8s.io/component-base/version.gitVersion=$version" -o ../kubeadm k8s.io/kubernetes/cmd/kubeadm
)

if [ ! -d root ]; then
	rm -rf --one-file-system partial
	unshare --mount mmdebstrap --mode=root --variant=essential --include=systemd,dbus,iproute2,iptables,mount,nftables,runc,busybox-static trixie partial ${MIRROR:+"$MIRROR"}
	rm partial/etc/{hostname,resolv.conf}
	SYSTEMD_LOG_LEVEL=err chroot partial systemctl --quiet enable systemd-networkd
	mv partial root
fi
cp -r "$files"/. root
install -t root/usr/bin kubeadm "$programs"/{containerd,containerd-shim-runc-v2}
install "$programs/kubernetes" root/usr/bin/kubelet
install -Dt root/opt/cni/bin "$programs"/{bridge,host-local,loopback,portmap}
SYSTEMD_LOG_LEVEL=err chroot root systemctl --quiet enable containerd kubelet

# layer NAME PROGRAM PATH packs a program with a shell, nft and iptables.
pack_layer() {
	rm -rf layer
	install -D "$2" "layer/$3"
	install -Dt layer/bin root/usr/bin/busybox root/usr/sbin/nft
	install root/usr/sbin/xtables-nft-multi layer/bin/iptables
	ln layer/bin/ip{,6}tables
	chroot layer /bin/busybox --install -s /bin
	chroot root ldd /usr/sbin/{nft,xtables-nft-multi} | grep -o '/[^ ]*lib[^ ]*' | while read -r library; do
		install -D "root$(chroot root realpath "$library")" "layer$library"
	done
	tar -cf "$1.tar" -C layer .
}
pack_layer kube-proxy "$programs/kubernetes" usr/local/bin/kube-proxy
pack_layer flannel flanneld opt/bin/flanneld
