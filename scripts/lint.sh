#!/bin/bash
# Checks all Go, shell, JavaScript and Packer files, and that the command builds for operators' laptops.
set -euo pipefail

tags=e2e,qemu,faults,upgrade,bench,conformance
scripts/install.sh lint
packer=$(scripts/tool.sh packer)
golangci_lint=$(scripts/tool.sh golangci-lint)

# It stores paths, so a cache that checkouts share reports faults in files that are gone.
export GOLANGCI_LINT_CACHE=$PWD/bin/lint-cache

echo "shellcheck"
grep -rlZE '^(#!.*sh$|# shellcheck shell=)' --exclude-dir={.git,bin,dist} --exclude='*.'{go,md} . |
	xargs -0 shellcheck --external-sources

echo "eslint and tsc"
assets=cmd/nodeinit/internal/dashboard/assets
# A Node.js from elsewhere does not look there.
NODE_PATH=/usr/share/nodejs eslint --format unix --no-eslintrc --config scripts/eslint.json "$assets"
tsc --noEmit --allowJs --checkJs --strict --target es2022 --module es2022 --lib es2022,dom --typeRoots "$assets" "$assets"/*.js

echo "packer"
"$packer" fmt -check -diff packer
"$packer" validate -var version=dev -var programs=bin -var signing_key=key -var "cache=$CACHE" packer

for module in . image/upstream test/ingress/tools; do
	echo "go vet and golangci-lint in $module"
	go -C "$module" vet -tags "$tags" ./...
	(cd "$module" && "$golangci_lint" run --build-tags "$tags" ./...)
done

echo "go vet and golangci-lint on the node's build"
go vet -tags node ./cmd/nodeinit
"$golangci_lint" run --build-tags node ./cmd/nodeinit

for platform in darwin/arm64 windows/amd64; do
	echo "go build for $platform"
	GOOS=${platform%/*} GOARCH=${platform#*/} go build -o /dev/null ./cmd/nodeinit
done
