#!/bin/bash
# Usage: image.sh raw|all ARCH VERSION NODEINIT
# Compiles the programs and has Packer build the image around the daemon NODEINIT, unless dist/
# already holds one made from the same inputs.
set -euo pipefail
# shellcheck source=scripts/cache.sh
. scripts/cache.sh

formats=$1 arch=$2 version=$3 nodeinit=$4
programs=bin/image-$arch
output=dist/nodeinit-$arch
stamp=dist/.nodeinit-$arch.inputs

if [[ ! $version =~ ^[A-Za-z0-9][A-Za-z0-9._+~-]*$ ]]; then
	echo "VERSION=$version cannot name an image. Use letters, digits and . _ + ~ -" >&2
	exit 2
fi
if [ ! -f "$nodeinit" ]; then
	echo "NODEINIT=$nodeinit is not a file. Name a Linux build of cmd/nodeinit, or leave it unset." >&2
	exit 2
fi
kernel=${KERNEL:-stable} overlay=${OVERLAY:+$(realpath -m "$OVERLAY")}
if [[ $kernel != stable && $kernel != backports ]]; then
	echo "KERNEL=$kernel is unknown. Use stable or backports." >&2
	exit 2
fi
if [ -n "$overlay" ] && [ ! -d "$overlay" ]; then
	echo "OVERLAY=$OVERLAY is not a folder. Name one whose files lie as they should in the root." >&2
	exit 2
fi
packages=
read -rd '' -a names < <(tr , ' ' <<<"${PACKAGES:-}") || true
for name in "${names[@]}"; do
	if [[ ! $name =~ ^[a-z0-9][a-z0-9.+-]+$ ]]; then
		echo "$name in PACKAGES is not the name of a Debian package." >&2
		exit 2
	fi
	packages+="\"$name\","
done

# The work folder is shared by every checkout, so builds take turns.
mkdir -p dist "$CACHE/work/$arch"
exec {lock}<"$CACHE/work/$arch"
flock "$lock"

scripts/programs.sh "$arch" "$programs"
GOOS=linux GOARCH=$arch GOARM=7 go build -ldflags '-s -w' -o "$programs/" ./pkg/internal/addon/ingress/nodeinit-proxy
go mod download sigs.k8s.io/gateway-api
install -Dm644 -t "$programs/gateway-api" \
	"$(go list -m -f '{{.Dir}}' sigs.k8s.io/gateway-api)"/config/crd/standard/*_{gatewayclasses,gateways,httproutes,referencegrants}.yaml
go build -o "$programs/" ./image/systemimages ./image/checkroot ./image/ubootenv ./pkg/internal/upgrade/slots/signer
# shellcheck disable=SC2086 # A list of files.
"$programs/signer" trust "$SIGNING_KEY" ${TRUSTED_KEYS:-} >"$programs/trusted-keys.pem"
cmp -s "$nodeinit" "$programs/nodeinit" || install "$nodeinit" "$programs/nodeinit"

inputs=$(key packer overlays image/{boot,drivers,stages} "$programs" ${overlay:+"$overlay"} -- "$version" "$kernel" "$packages" "${SOURCE_DATE_EPOCH:-}" \
	"$(if [ -n "$overlay" ]; then find "$overlay" -printf '%P %m\n' | LC_ALL=C sort; fi)")
if [ "$formats" = all ]; then
	wanted=("$output".{raw,bundle,packages,raw.xz,qcow2,sha256}) raw_only=false
else
	wanted=("$output".{raw,bundle,packages}) raw_only=true
fi
if grep -qsx "$inputs" "$stamp" && ls "${wanted[@]}" >/dev/null 2>&1; then
	echo "$output.raw is up to date"
	exit
fi

scripts/install.sh image
if [ "$arch" != "$(go env GOHOSTARCH)" ]; then
	scripts/install.sh cross
fi
packer=$(scripts/tool.sh packer)
rm -f "$stamp"
# In a mount namespace of its own, an interrupted build leaves no mounts behind.
scripts/as-root.sh unshare --mount scripts/emulate.sh "$arch" "$packer" build -color=false -only="null.$arch" -var "raw_only=$raw_only" \
	-var "version=$version" -var "programs=$PWD/$programs" -var "signing_key=$SIGNING_KEY" -var "cache=$CACHE" -var "mirror=${MIRROR:-}" \
	-var "kernel=$kernel" -var "packages=[$packages]" -var "overlay=$overlay" packer
scripts/as-root.sh chown "$(id -u):$(id -g)" "${wanted[@]}"
echo "$inputs" >"$stamp"
