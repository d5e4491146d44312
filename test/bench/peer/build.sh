#!/bin/bash
# Usage: build.sh LINK
# Makes the benchmark's peer, and points LINK at it: a Debian with kubeadm and keepalived, whose
# containerd already holds every image. Each program is a file of its own, as upstream ships it.
set -euo pipefail
# shellcheck source=scripts/cache.sh
. scripts/cache.sh
# shellcheck source=test/debian/lib.sh
. test/debian/lib.sh

here=$PWD/test/bench/peer

build_programs() (
	local name
	cd "$1"
	upstream_module
	for name in kubeadm kubectl kubelet kube-{apiserver,controller-manager,scheduler,proxy}; do
		echo "Linking the peer's $name"
		build_upstream "$name" "k8s.io/kubernetes/cmd/$name"
	done
	for name in containerd containerd-shim-runc-v2; do
		build_upstream "$name" "github.com/containerd/containerd/v2/cmd/$name"
	done
	build_upstream etcd go.etcd.io/etcd/server/v3
	build_upstream install-conf github.com/flannel-io/flannel/cmd/install_conf
	build_flanneld
	cp "$(go -C module list -m -f '{{.Dir}}' github.com/flannel-io/flannel)/Documentation/kube-flannel.yml" .
	make_root keepalived catatonit
)

# pack FOLDER NAME [OPTION...]
pack() {
	"$programs/systemimages" -name "$2" -arch "$(go env GOHOSTARCH)" -o "root/images/${2##*/}.tar" "${@:3}" "$1"
}

# wanted PATTERN prints the name under which kubeadm or flannel's manifest asks for an image.
wanted() {
	{
		root/usr/bin/kubeadm config images list --kubernetes-version "$(root/usr/bin/kubeadm version -o short)"
		sed -n 's/^ *image: //p' "$built/kube-flannel.yml"
	} | grep "/$1:" | sort -u
}

pack_images() {
	local name
	mkdir root/images
	network_tools kube-proxy
	network_tools flannel
	for name in etcd kube-{apiserver,controller-manager,scheduler,proxy}; do
		install -D "$built/$name" "$name/usr/local/bin/$name"
		mkdir -p "$name/bin"
		ln -s "../usr/local/bin/$name" "$name/bin"
		pack "$name" "$(wanted "$name")"
	done
	install -Dt flannel/opt/bin "$built"/{flanneld,install-conf}
	pack flannel "$(wanted flannel)"

	install -D root/usr/bin/busybox toolbox/bin/busybox
	chroot toolbox /bin/busybox --install -s /bin
	pack toolbox nodeinit.internal/toolbox:stable
	install "$here/flannel-cni.sh" toolbox/flannel
	pack toolbox "$(wanted flannel-cni-plugin)"

	install -D "$programs/coredns" coredns/coredns
	pack coredns "$(wanted coredns)" -entrypoint /coredns
	install -D root/usr/bin/catatonit pause/catatonit
	pack pause "$(wanted pause)" -entrypoint '/catatonit -P' -user 65535:65535
	sed -i "s|^sandbox = .*|sandbox = \"$(wanted pause)\"|" root/etc/containerd/config.toml
}

assemble() (
	cd "$1"
	cp -a "$built/root" root
	cp -r "$here"/files/. root
	install -t root/usr/bin "$built"/{kubeadm,kubectl,kubelet,containerd,containerd-shim-runc-v2} "$programs/ctr"
	install -m644 -t root/etc/kubeadm "$built/kube-flannel.yml"
	pack_images
	unshare --mount --net --pid --fork --mount-proc=root/proc chroot root bash <"$here/preload.sh"
	rm -r root/images
)

hash=$(key image/upstream/go.{mod,sum} test/debian "$here/build.sh" -- "$(go env GOVERSION)")
cache_entry "$CACHE/work/peer/programs" "$hash" build_programs
built=$CACHE/work/peer/programs/$hash
hash=$(key "$here" -- "$hash")
cache_entry "$CACHE/work/peer/system" "$hash" assemble
ln -sfn "$CACHE/work/peer/system/$hash/root" "$1"
