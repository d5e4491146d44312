#!/bin/bash
# Usage: dist.sh VERSION
# Packs the command for each operator's system into dist/, with checksums and the seed's schema.
set -euo pipefail

version=$1
scripts/install.sh dist
mkdir -p dist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

files=(seed.schema.json)
cp docs/seed.schema.json dist/
for platform in linux/{amd64,arm64,arm} {darwin,windows}/{amd64,arm64}; do
	os=${platform%/*} arch=${platform#*/}
	name=nodeinit-cli-$os-$arch
	echo "Packing $name"
	mkdir "$work/$name"
	GOOS=$os GOARCH=$arch GOARM=7 go build -ldflags "-s -w -X main.version=$version" -o "$work/$name/" ./cmd/nodeinit
	cp LICENSE "$work/$name/"
	if [ "$os" = windows ]; then
		files+=("$name.zip")
		zip --quiet --junk-paths "$work/$name.zip" "$work/$name"/*
	else
		files+=("$name.tar.gz")
		tar --create --gzip --owner=0 --group=0 --file "$work/$name.tar.gz" --directory "$work/$name" nodeinit LICENSE
	fi
	mv "$work/${files[-1]}" dist/
done
(cd dist && sha256sum "${files[@]}" >nodeinit-cli.sha256)
