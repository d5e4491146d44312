# docs/image.md describes the targets and variables.

ARCH ?= amd64
VERSION ?= $(shell git describe --tags --dirty 2>/dev/null || echo dev)
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/nodeinit
# Not in the cache, which may be thrown away.
SIGNING_KEY ?= $(or $(XDG_CONFIG_HOME),$(HOME)/.config)/nodeinit/signing.key

# The same flags everywhere, so that all builds share Go's cache.
export CGO_ENABLED := 0
export GOFLAGS := -trimpath -buildvcs=false
export CHECKPOINT_DISABLE := 1
override CACHE := $(abspath $(CACHE))
override SIGNING_KEY := $(abspath $(SIGNING_KEY))
export CACHE MIRROR DOWNLOAD_URL SIGNING_KEY TRUSTED_KEYS KERNEL PACKAGES OVERLAY

go_build = go build -ldflags '-s -w -X main.version=$(VERSION)'

# The daemon that goes into the image. Set NODEINIT to use one that is already built.
NODEINIT ?= bin/nodeinit-node-$(ARCH)

# The suites are compiled as the user and run as root, one lab at a time.
lab_env = NODEINIT_IMAGE='$(CURDIR)/dist/nodeinit-$(ARCH).raw' NODEINIT_BIN='$(CURDIR)/bin/nodeinit'
suite = $(lab_env) NODEINIT_RCLONE="$$(scripts/tool.sh rclone)" go test -exec "'$(CURDIR)/scripts/as-root.sh'" -count=1 -p 1 -v
ingress = NODEINIT_INGRESS='$(CACHE)/work/ingress'
postgres = NODEINIT_POSTGRES='$(CACHE)/work/postgres/layer.tar'

# The race detector needs cgo. The tags keep names and users resolved as in the product, which has none.
race = -race -tags netgo,osusergo

# With the change of all addresses in test/e2e, these are the three faults that `make test` shows.
telling_faults = ^Test(DeadVoter|ReflashedFounder)

.PHONY: build image image-raw dist cluster lint test test-rules test-unit test-e2e test-all test-conformance test-defaults test-data test-mirror test-config test-keys test-apps test-ingress test-gateway test-edge test-alerts test-ui screenshot test-faults test-soak test-qemu test-upgrade test-last-release test-arm bench clean clean-cache check-arch always
.NOTPARALLEL:

build: bin/nodeinit

bin/nodeinit: always
	$(go_build) -o $@ ./cmd/nodeinit

bin/nodeinit-node-%: always
	GOOS=linux GOARCH=$* GOARM=7 $(go_build) -tags node -o $@ ./cmd/nodeinit

check-arch:
	@case '$(ARCH)' in amd64|arm64|arm) ;; *) echo 'ARCH=$(ARCH) is unknown. Use amd64, arm64 or arm.' >&2; exit 2;; esac

image: check-arch $(NODEINIT)
	scripts/image.sh all $(ARCH) '$(VERSION)' '$(NODEINIT)'
	scripts/imager-manifest.sh

image-raw: check-arch $(NODEINIT)
	scripts/image.sh raw $(ARCH) '$(VERSION)' '$(NODEINIT)'

dist:
	scripts/dist.sh '$(VERSION)'
	scripts/imager-manifest.sh

cluster: build image-raw
	scripts/install.sh lab
	$(lab_env) scripts/as-root.sh bin/nodeinit lab up --nodes 3 $(if $(filter 1,$(UPLINK)),--uplink)
	@scripts/cluster-usage.sh $(ARCH)

lint:
	scripts/lint.sh

test: lint test-rules test-unit test-e2e

test-rules:
	"$$(scripts/tool.sh promtool)" check rules prometheus/rules.yaml
	"$$(scripts/tool.sh promtool)" test rules prometheus/rules_test.yaml

# Upstream's programs that have no test here are left out, since Go would compile all of Kubernetes again for them.
test-unit:
	scripts/install.sh test race
	CGO_ENABLED=1 go test $(race) ./...
	CGO_ENABLED=1 go -C image/upstream test $(race) $$(go -C image/upstream list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...)

test-e2e: build image-raw
	scripts/install.sh lab test
	$(suite) -tags e2e -timeout 30m ./test/e2e/...
	$(suite) -tags faults -timeout 30m -run '$(telling_faults)' ./test/faults/...

test-all:
	scripts/test-all.sh dist/test-all lint test-rules test-unit test-e2e test-defaults test-data test-mirror test-config test-keys test-apps test-ingress test-gateway test-edge test-alerts test-ui test-last-release test-conformance test-faults test-arm test-upgrade test-qemu

# FOCUS is a regular expression that chooses tests by name.
test-conformance: build image-raw
	scripts/install.sh image lab test
	scripts/as-root.sh test/conformance/build.sh '$(CACHE)/work/conformance'
	NODEINIT_CONFORMANCE='$(CACHE)/work/conformance' $(suite) -tags conformance -timeout 180m ./test/conformance \
		-args -results='$(CURDIR)/dist/conformance' -focus='$(FOCUS)' $(if $(filter 1,$(UPLINK)),-uplink)

test-defaults: build image-raw
	scripts/install.sh image lab test apps
	scripts/as-root.sh test/debian/postgres.sh '$(CACHE)/work/postgres'
	$(postgres) $(suite) -tags e2e -timeout 60m ./test/defaults/...

test-data: build image-raw
	scripts/install.sh image lab test qemu apps
	scripts/as-root.sh test/debian/postgres.sh '$(CACHE)/work/postgres'
	$(postgres) $(suite) -tags e2e -timeout 60m -skip Mirrored ./test/data/...

test-mirror: build image-raw
	scripts/install.sh image lab test qemu apps
	scripts/as-root.sh test/debian/postgres.sh '$(CACHE)/work/postgres'
	test/upgrade/releases.sh dist/upgrade b
	$(postgres) NODEINIT_RELEASES='$(CURDIR)/dist/upgrade' $(suite) -tags e2e -timeout 120m -run Mirrored ./test/data/...

test-config: build image-raw
	scripts/install.sh lab test qemu
	$(suite) -tags e2e -timeout 60m ./test/config/...

test-keys: build image-raw
	scripts/install.sh lab test
	$(suite) -tags e2e -timeout 60m ./pkg/internal/trust/scenarios

test-apps: build image-raw
	scripts/install.sh image lab test qemu apps
	scripts/as-root.sh test/debian/postgres.sh '$(CACHE)/work/postgres'
	$(postgres) NODEINIT_HELM="$$(scripts/tool.sh helm)" $(suite) -tags e2e -timeout 45m ./test/apps/...

test-ingress: build image-raw
	scripts/install.sh image lab test apps
	test/ingress/build.sh '$(CACHE)/work/ingress'
	$(ingress) $(suite) -tags e2e -timeout 45m -skip GatewayConformance ./test/ingress

test-gateway: build image-raw
	scripts/install.sh image lab test
	test/ingress/build.sh '$(CACHE)/work/ingress'
	$(ingress) $(suite) -tags e2e -timeout 30m -run GatewayConformance ./test/ingress -args -results='$(CURDIR)/dist/gateway'

test-edge: build image-raw
	scripts/install.sh image lab test apps
	scripts/as-root.sh test/edge/debian.sh '$(CACHE)/work/debian'
	NODEINIT_DEBIAN='$(CACHE)/work/debian' $(suite) -tags e2e -timeout 30m ./test/edge/...

test-alerts: build image-raw
	scripts/install.sh lab test
	test/upgrade/releases.sh dist/upgrade next
	NODEINIT_NTFY="$$(scripts/tool.sh ntfy)" NODEINIT_RELEASES='$(CURDIR)/dist/upgrade' $(suite) -tags e2e -timeout 45m ./test/alerts

test-ui: build image-raw
	scripts/install.sh lab test qemu browser
	$(suite) -tags e2e -timeout 45m -skip Screenshot ./test/ui -args -screenshots='$(CURDIR)/dist/ui'

screenshot: build image-raw
	scripts/install.sh lab test browser
	$(suite) -tags e2e -timeout 15m -run Screenshot ./test/ui -args -screenshots='$(CURDIR)/docs'

test-faults: build image-raw
	scripts/install.sh lab test faults
	$(suite) -tags faults -timeout 90m ./test/faults/... ./pkg/node/... ./test/soak/...

test-soak: build image-raw
	scripts/install.sh lab test
	$(suite) -tags faults -timeout 90m ./test/soak/...

test-qemu: build image-raw
	$(MAKE) image-raw ARCH=arm64 KERNEL=backports PACKAGES=tree OVERLAY=test/qemu/testdata/overlay
	mv dist/nodeinit-arm64.raw dist/backports.raw
	$(MAKE) image-raw ARCH=arm64
	$(MAKE) image-raw ARCH=arm
	scripts/install.sh lab test qemu
	NODEINIT_BACKPORTS='$(CURDIR)/dist/backports.raw' $(suite) -tags qemu -timeout 240m ./test/qemu/...

test-upgrade: build image-raw
	scripts/install.sh lab test qemu
	test/upgrade/releases.sh dist/upgrade
	NODEINIT_RELEASES='$(CURDIR)/dist/upgrade' $(suite) -tags upgrade -timeout 120m -skip LastRelease ./test/upgrade/...

test-last-release: build image-raw
	scripts/install.sh lab test qemu apps
	test/upgrade/last-release.sh dist/last-release
	NODEINIT_LAST_RELEASE='$(CURDIR)/dist/last-release/dist/nodeinit-$(ARCH).raw' $(suite) -tags upgrade -timeout 60m -run LastRelease ./test/upgrade/...

# A 32-bit build can be wrong about sizes and about the alignment of 64-bit atomics.
test-arm:
	scripts/install.sh test cross
	NODEINIT_RCLONE="$$(scripts/tool.sh rclone)" scripts/as-root.sh scripts/emulate.sh arm env GOARCH=arm GOARM=7 go test -timeout 30m ./...

# BENCH holds further flags for go test, such as `-run Idle -idle 1m`.
bench: build image
	scripts/install.sh image lab test qemu apps browser bench
	go test -tags bench -run '^$$' -bench . -benchtime 9x ./cmd/nodeinit/internal/dashboard
	go build -o bin/ ./pkg/internal/lab/crowd ./test/ingresstest/app
	scripts/as-root.sh test/bench/peer/build.sh '$(CACHE)/work/peer/root'
	NODEINIT_PEER='$(CACHE)/work/peer/root' NODEINIT_CROWD='$(CURDIR)/bin/crowd' NODEINIT_INGRESS='$(CURDIR)/bin' NODEINIT_TRAEFIK="$$(scripts/tool.sh traefik)" \
		$(suite) -tags bench -timeout 120m ./test/bench $(BENCH) -args -medians='$(CURDIR)/dist/bench.json'

clean:
	rm -rf bin dist

clean-cache:
	scripts/as-root.sh rm -rf --one-file-system $(foreach part,programs tools trees work,'$(CACHE)/$(part)')
