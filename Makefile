RELEASE ?= $(shell git describe --tags --always --dirty 2>/dev/null)
PLUGIN := cmd/packer-plugin-trueup
OPERATOR := cmd/trueup-operator
# Functions are inlined only where a run spends its time, which keeps the binary small.
INLINED := std github.com/hashicorp/... github.com/zclconf/... trueup/engine/... trueup/internal/host
COMPILE := -trimpath -gcflags=all=-l $(INLINED:%=-gcflags=%=)
# The build, the lint and the tests without -race compile alike, so that each finds the others' work in Go's cache.
GO_ENV := CGO_ENABLED=0 GOFLAGS='$(COMPILE) -tags=grpcnotrace,nodes'
GO := $(GO_ENV) go
BUILD := $(GO) build -ldflags '-s -w -funcalign=4 -X trueup/internal/lang.release=$(RELEASE)'
BUILD_PLUGIN := $(GO) build -C $(PLUGIN) -ldflags '-s -w'
# The race detector needs cgo, and so a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: FORCE build install-tools lab test test-race test-plain test-nodes test-vms test-slow fuzz lint dist install docs bench bench-boot bench-push bench-watch packer-plugin install-packer-plugin operator image manifests bench-operator

build:
	$(BUILD) -o bin/trueup ./cmd/trueup

# A build that push sends to hosts of another architecture: make bin/trueup-linux-arm64
bin/trueup-linux-%: FORCE
	GOOS=linux GOARCH=$* $(BUILD) -o $@ ./cmd/trueup

# Binaries, packages, the Packer plugin, licence notices and checksums, in dist/. The packages need dpkg-deb and rpmbuild.
SYSTEMS ?= linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
dist: build
	rm -rf dist && mkdir dist
	for system in $(SYSTEMS); do \
		export GOOS=$${system%-*} GOARCH=$${system#*-}; \
		$(BUILD) -o dist/trueup-$$system ./cmd/trueup && $(BUILD_PLUGIN) -o $(CURDIR)/dist/packer-plugin-trueup-$$system || exit; \
		$(GO_ENV) packaging/notices cmd/trueup > dist/NOTICES-trueup-$$system.txt || exit; \
		$(GO_ENV) packaging/notices $(PLUGIN) > dist/NOTICES-packer-plugin-trueup-$$system.txt || exit; \
		[ $$GOOS != linux ] || packaging/package '$(RELEASE)' $$GOARCH dist/trueup-$$system bin/trueup dist/NOTICES-trueup-$$system.txt dist || exit; \
	done
	cp CHANGELOG.md dist
	cd dist && sha256sum -- * > SHA256SUMS

PREFIX ?= /usr/local
install: build
	$(GO_ENV) packaging/notices cmd/trueup > bin/NOTICES.txt
	packaging/install bin/trueup bin/trueup bin/NOTICES.txt '$(DESTDIR)$(PREFIX)'

packer-plugin:
	$(BUILD_PLUGIN) -o $(CURDIR)/bin/packer-plugin-trueup

# The address is only the name of a directory among Packer's plugins. Nothing is fetched from it.
install-packer-plugin: packer-plugin
	packer plugins install --force --path bin/packer-plugin-trueup trueup.invalid/trueup/trueup

operator:
	$(GO) build -C $(OPERATOR) -ldflags '-s -w' -o $(CURDIR)/bin/trueup-operator .

# The operator's image, in bin/trueup-operator.tar. It needs mmdebstrap, and no Docker. With PUSH=true it also goes to its registry.
IMAGE ?= trueup.invalid/trueup-operator:latest
ARCH ?= $(shell go env GOARCH)
PUSH ?= false
image: bin/image-base-$(ARCH).tar
	rm -rf bin/image && mkdir bin/image
	export GOOS=linux GOARCH=$(ARCH); $(BUILD) -o bin/image/trueup ./cmd/trueup && \
		$(GO) build -C $(OPERATOR) -ldflags '-s -w' -o $(CURDIR)/bin/image/trueup-operator . && \
		$(GO_ENV) packaging/notices cmd/trueup > bin/image/NOTICES-trueup.txt && \
		$(GO_ENV) packaging/notices $(OPERATOR) > bin/image/NOTICES-trueup-operator.txt
	$(GO) run -C $(OPERATOR) ./internal/mkimage -base $(CURDIR)/$< -files $(CURDIR)/bin/image -arch $(ARCH) -tag $(IMAGE) -push=$(PUSH) -out $(CURDIR)/bin/trueup-operator.tar

bin/image-base-%.tar: packaging/image-base
	mkdir -p bin && packaging/image-base $* $@.new && mv $@.new $@

# The operator's generated code, its CRDs, and the plain manifest. It needs helm.
manifests:
	cd $(OPERATOR) && $(GO) run sigs.k8s.io/controller-tools/cmd/controller-gen@v0.23.0 object crd paths=./api/... output:crd:dir=$(CURDIR)/deploy/chart/crds
	deploy/generate > deploy/trueup.yaml

# The race detector makes a test several times slower, and has nothing to find in these packages: the
# translators start no goroutines, and the tests under test/ drive a binary that is built without it.
WITHOUT_RACE := internal/compat test

# -count=1 is there because tests build and run programs, which Go's test cache cannot see. make lint runs vet.
test:
	@$(MAKE) --no-print-directory --keep-going -j2 test-race test-plain

test-race:
	go test $(RACE) $(TESTFLAGS) -count=1 -vet=off $$(go list ./... | grep -Ev $(WITHOUT_RACE:%=-e '^trueup/%(/|$$)'))

test-plain:
	CGO_ENABLED=0 GOFLAGS='$(COMPILE) -tags=grpcnotrace' go test $(TESTFLAGS) -count=1 -vet=off $(WITHOUT_RACE:%=./%/...)
	$(GO) test -C $(OPERATOR) $(TESTFLAGS) -count=1 -vet=off ./...

install-tools:
	test/install-tools

TEST_NODES := $(GO) test $(TESTFLAGS) -count=1 -vet=off

# Builds the images and programs that test-nodes and test-vms need. Without it, each is built on first use.
lab: install-tools
	$(TEST_NODES) -timeout 45m -parallel 4 ./test/nodes -suites nodes,vms -prepare

# Most scripts spend their time waiting for daemons, so more run at once than there are cores.
test-nodes: install-tools
	$(TEST_NODES) -timeout 30m -parallel 6 ./test/nodes

# A VM keeps a core busy, and takes up to 3 GB. From 2 to 4 run at a time.
VMS ?= $(shell awk -v n="$$(nproc)" '/^MemTotal/ { if ($$2 / 3e6 < n) n = int($$2 / 3e6); print (n < 2 ? 2 : n > 4 ? 4 : n) }' /proc/meminfo)
test-vms: install-tools
	$(TEST_NODES) -timeout 45m -parallel $(VMS) ./test/nodes -suites vms

test-slow: install-tools
	$(TEST_NODES) -timeout 60m -parallel $(VMS) ./test/nodes -suites slow

# Each fuzz target, with Go's own random search. make test runs them on fixed inputs.
FUZZ ?= 30s
fuzz:
	grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' . | sed 's|/[^/]*:func||' | while read -r dir name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZ) -fuzzminimizetime 100x "$$dir" || exit; \
	done

# golangci-lint includes go vet. The second line checks that the code builds for macOS too.
# A higher GOGC trades memory for time.
lint: export GOGC = 400
lint:
	$(GO_ENV) test/golangci-lint run
	GOOS=darwin $(GO) vet ./cmd/...
	cd $(PLUGIN) && $(GO_ENV) $(CURDIR)/test/golangci-lint run
	cd $(OPERATOR) && $(GO_ENV) $(CURDIR)/test/golangci-lint run

docs:
	$(GO) run ./internal/ui/reference/generate

bench: install-tools
	$(GO) test -v -run '^$$' -bench Peers -benchtime 1x -timeout 60m ./test/nodes
	go test -run '^$$' -bench . -benchtime 1x -timeout 60m ./test/cli

bench-boot: install-tools
	$(GO) test -v -run '^$$' -bench Boot $(TESTFLAGS) -benchtime 1x -timeout 30m ./test/nodes

bench-push: install-tools
	$(GO) test -v -run '^$$' -bench Push $(TESTFLAGS) -benchtime 1x -timeout 60m ./test/nodes

bench-operator: install-tools
	$(GO) test -v -run '^$$' -bench Operator $(TESTFLAGS) -benchtime 1x -timeout 60m ./test/nodes

bench-watch: install-tools
	$(GO) test -v -run '^$$' -bench Watch $(TESTFLAGS) -benchtime 1x -timeout 60m ./test/nodes
