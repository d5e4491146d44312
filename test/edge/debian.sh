#!/bin/bash
# Usage: debian.sh FOLDER
# Makes FOLDER/root, a Debian that kubeadm can join, and beside it the layers of kube-proxy's and flannel's images.
set -euo pipefail
# shellcheck source=test/debian/lib.sh
. test/debian/lib.sh

mkdir -p "$1"
cd "$1"
upstream_module
build_flanneld
build_upstream kubeadm k8s.io/kubernetes/cmd/kubeadm

# shellcheck disable=SC2119 # It needs no more packages.
make_root
install -t root/usr/bin kubeadm "$programs"/{containerd,containerd-shim-runc-v2}
install "$programs/kubernetes" root/usr/bin/kubelet

# pack_layer NAME PROGRAM PATH
pack_layer() {
	network_tools layer
	install -D "$2" "layer/$3"
	tar -cf "$1.tar" -C layer .
}
pack_layer kube-proxy "$programs/kubernetes" usr/local/bin/kube-proxy
pack_layer flannel flanneld opt/bin/flanneld
