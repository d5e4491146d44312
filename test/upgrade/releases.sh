#!/bin/bash
# Usage: releases.sh FOLDER [NAME...]
# Builds the releases that the suite upgrades to, each by `make image-raw` in a changed copy of the checkout.
# shellcheck disable=SC2016 # The quoted texts are source code.
set -euo pipefail

changes=$PWD/test/upgrade/testdata
folder=$1
shift

# As docs/upgrades.md makes a new key.
mkdir -p "$folder"
other_key=$(realpath "$folder")/other.key
[ -e "$other_key" ] || openssl genpkey -algorithm ed25519 -out "$other_key"
openssl pkey -in "$other_key" -pubout -out "$other_key.pub"

# replace FILE OLD NEW fails if the product has moved on from OLD.
replace() {
	local text
	text=$(cat "$1")
	if [[ $text != *"$2"* ]]; then
		echo "$1 no longer holds '$2'. Bring $0 up to date." >&2
		exit 1
	fi
	printf '%s\n' "${text//"$2"/"$3"}" >"$1"
}

# Another build of Kubernetes, a second trusted key, and a new format for the node's identity and for its record in etcd.
change_b() {
	export TRUSTED_KEYS=$other_key.pub
	cp "$changes/kubernetes.go" image/upstream/cmd/kubernetes/b.go
	cp "$changes/migration.go" pkg/internal/base/state/b.go
	replace pkg/internal/base/state/format.go 'Generation = 2' 'Generation = 3'
	replace pkg/internal/machine/datadir/datadir.go 'json:"key"' 'json:"privateKey"'
	replace pkg/internal/machine/datadir/datadir.go '"identity.json"), Format: 1' \
		'"identity.json"), Format: 2, Migrations: []state.Migration{state.Renamed("key", "privateKey")}'
	local registry=pkg/internal/etcd/datastore/registry.go migration='state.Renamed("name", "nodeName")'
	replace $registry 'Name     string           `json:"name"`' 'Name string `json:"nodeName"`'
	replace $registry 'Decode[NodeRecord](recordFormat, value)' "Decode[NodeRecord](2, value, $migration)"
	replace $registry 'Encode(recordFormat, node)' "Encode(2, node, $migration)"
}

# Only its version differs.
change_next() { :; }

# Its label claims a Kubernetes far ahead.
change_future() {
	replace image/stages/slot.sh '"$kubernetes"' v1.99.0
}

# erofs does not read the byte, so only dm-verity minds, which a container lacks.
change_corrupt() {
	replace image/stages/slot.sh 'mkdir boot' 'printf X | dd of=root.img conv=notrunc status=none; mkdir boot'
}

# Its daemon fails as a file on the machine says.
change_broken() {
	cp "$changes/broken.go" pkg/node/broken_linux.go
}

[ $# -gt 0 ] || set -- b future corrupt broken
for name; do
	mkdir -p "$folder/$name"
	find "$folder/$name" -mindepth 1 -maxdepth 1 ! -name bin ! -name dist -exec rm -r {} +
	cp -a Makefile go.mod go.sum cmd image overlays packer pkg scripts "$folder/$name"
	(
		cd "$folder/$name"
		"change_$name"
		MAKEFLAGS='' make image-raw VERSION="$name"
	)
done

# stub NAME KEY ARCH makes a bundle that is sound, and that does not boot.
stub() {
	local signer
	signer=bin/image-$(go env GOHOSTARCH)/signer
	"$signer" trust "$2" >/dev/null
	"$signer" label "$2" "$3" stub "$(go -C image/upstream list -m -f '{{.Version}}' k8s.io/kubernetes)" 1 go.mod go.sum |
		cat - go.mod go.sum >"$folder/$1.bundle"
}
stub other-key "$other_key" "$(go env GOHOSTARCH)"
stub other-architecture "$SIGNING_KEY" arm
