RELEASE ?= $(shell git describe --tags --always --dirty 2>/dev/null)
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
PLUGIN := cmd/packer-plugin-trueup
# The build, the lint and the node tests compile alike, so that each finds the others' work in Go's cache.
GO := CGO_ENABLED=0 GOFLAGS='-trimpath -tags=grpcnotrace,nodes' go
BUILD := $(GO) build -ldflags '-s -w -X main.release=$(RELEASE)'
BUILD_PLUGIN := $(GO) build -C $(PLUGIN) -ldflags '-s -w'
# The race detector needs cgo, and so a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: FORCE build test test-nodes test-vms fuzz lint dist install docs bench bench-boot bench-push packer-plugin install-packer-plugin

build:
	$(BUILD) -o bin/trueup ./cmd/trueup

# A build that push sends to hosts of another architecture: make bin/trueup-linux-arm64
bin/trueup-linux-%: FORCE
	GOOS=linux GOARCH=$* $(BUILD) -o $@ ./cmd/trueup

# Binaries, packages, the Packer plugin and their checksums, in dist/. The packages need dpkg-deb and rpmbuild.
SYSTEMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
dist: build
	rm -rf dist && mkdir dist
	for system in $(SYSTEMS); do \
		export GOOS=$${system%-*} GOARCH=$${system#*-}; \
		$(BUILD) -o dist/trueup-$$system ./cmd/trueup && $(BUILD_PLUGIN) -o $(CURDIR)/dist/packer-plugin-trueup-$$system || exit; \
		[ $$GOOS != linux ] || packaging/package '$(RELEASE)' $$GOARCH dist/trueup-$$system bin/trueup dist || exit; \
	done
	cd dist && sha256sum -- * > SHA256SUMS

PREFIX ?= /usr/local
install: build
	packaging/install bin/trueup bin/trueup '$(DESTDIR)$(PREFIX)'

packer-plugin:
	$(BUILD_PLUGIN) -o $(CURDIR)/bin/packer-plugin-trueup

# The address is only the name of a directory among Packer's plugins. Nothing is fetched from it.
install-packer-plugin: packer-plugin
	packer plugins install --force --path bin/packer-plugin-trueup trueup.invalid/trueup/trueup

# The tests under test/ build the binary themselves, which Go's test cache cannot see.
test:
	go test $(RACE) $(TESTFLAGS) -count=1 ./...

test-nodes:
	test/install-tools
	$(GO) test $(TESTFLAGS) -count=1 -timeout 30m -parallel 4 ./test/nodes

# A VM keeps a core busy, and takes up to 3 GB. From 2 to 4 run at a time.
VMS ?= $(shell awk -v n="$$(nproc)" '/^MemTotal/ { if ($$2 / 3e6 < n) n = int($$2 / 3e6); print (n < 2 ? 2 : n > 4 ? 4 : n) }' /proc/meminfo)
test-vms:
	test/install-tools
	$(GO) test $(TESTFLAGS) -count=1 -timeout 45m -parallel $(VMS) ./test/nodes -vms

# Each fuzz target, with Go's own random search. make test runs them on fixed inputs.
FUZZ ?= 30s
fuzz:
	grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | sed 's|/[^/]*:func||' | while read -r dir name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ) -fuzzminimizetime 100x "$$dir" || exit; \
	done

lint:
	$(GO) vet ./...
	GOOS=darwin $(GO) vet ./cmd/...
	$(GO) run $(GOLANGCI_LINT) run
	cd $(PLUGIN) && $(GO) vet ./... && $(GO) run $(GOLANGCI_LINT) run

docs:
	$(GO) run ./cmd/trueup doc --markdown > docs/resources.md

bench:
	test/install-tools
	$(GO) test -v -run '^$$' -bench Peers -benchtime 1x -timeout 60m ./test/nodes
	go test -run '^$$' -bench . -benchtime 1x -timeout 60m ./test/cli

bench-boot:
	test/install-tools
	$(GO) test -v -run '^$$' -bench Boot $(TESTFLAGS) -benchtime 1x -timeout 30m ./test/nodes

bench-push:
	test/install-tools
	$(GO) test -v -run '^$$' -bench Push $(TESTFLAGS) -benchtime 1x -timeout 60m ./test/nodes
