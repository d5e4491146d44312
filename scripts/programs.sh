#!/bin/bash
# Usage: programs.sh ARCH FOLDER
# Links the upstream programs for ARCH into FOLDER, compiling those that the cache lacks, and lists
# the modules that they come from.
set -euo pipefail
# shellcheck source=scripts/cache.sh
. scripts/cache.sh

arch=$1
mkdir -p "$2"
folder=$(realpath "$2")
script=$(realpath "$0")
cd image/upstream

version_of() {
	go list -m -f '{{.Version}}' "$1"
}

# Upstream's own build stamps the version; without it the components report v0.0.0.
kubernetes_version_flags() {
	local version major minor package
	version=$(version_of k8s.io/kubernetes)
	IFS=. read -r major minor _ <<<"${version#v}"
	for package in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
		printf ' -X %s' "$package".{gitVersion="$version",gitMajor="$major",gitMinor="$minor",gitCommit=,gitTreeState=clean}
	done
}

# compile PACKAGE FOLDER
compile() {
	local name=${1##*/} flags='-s -w'
	if [ "$name" = kubernetes ]; then
		flags+=$(kubernetes_version_flags)
	elif [ "$name" = helm ]; then
		flags+=" -X helm.sh/helm/v4/internal/version.version=$(version_of helm.sh/helm/v4)"
	fi
	echo "Compiling $name for $arch"
	GOOS=linux GOARCH=$arch GOARM=7 go build -ldflags "$flags" -o "$2/$name" "$1"
}

toolchain="$(go env GOVERSION GOFLAGS CGO_ENABLED GOAMD64 GOARM64) $(sha256sum <"$script")"

# provide PACKAGE... links them into the folder, from the module in the current folder.
provide() {
	local package name sources hash
	for package; do
		name=${package##*/}
		sources=(go.mod go.sum)
		if [ -d "$package" ]; then
			sources+=("$package" internal)
		fi
		hash=$(key "${sources[@]}" -- "$package" "$toolchain")
		cache_entry "$CACHE/programs/$arch/$name" "$hash" compile "$package"
		ln -sfn "$CACHE/programs/$arch/$name/$hash/$name" "$folder/$name"
	done
}

# shellcheck disable=SC2046 # A list of packages.
provide ./cmd/* $(go list tool)
go list -m k8s.io/kubernetes github.com/{containerd/containerd/v2,containernetworking/plugins,coredns/coredns,flannel-io/flannel} \
	sigs.k8s.io/{kube-network-policies,metrics-server} >"$folder/modules"
(cd ../.. && go list -m go.etcd.io/etcd/server/v3) >>"$folder/modules"

cd ../helm
provide "$(go list tool)"
go list -m helm.sh/helm/v4 >>"$folder/modules"
