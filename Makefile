RELEASE ?= $(shell git describe --tags --always --dirty 2>/dev/null)
GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
PLUGIN := cmd/packer-plugin-trueup
BUILD := CGO_ENABLED=0 go build -trimpath -ldflags '-s -w -X main.release=$(RELEASE)'
# The race detector needs cgo, and so a C compiler.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

.PHONY: FORCE build test test-nodes test-vms lint docs bench bench-boot bench-push packer-plugin install-packer-plugin

build:
	$(BUILD) -o bin/trueup ./cmd/trueup

# A build that push sends to hosts of another architecture: make bin/trueup-linux-arm64
bin/trueup-linux-%: FORCE
	GOOS=linux GOARCH=$* $(BUILD) -o $@ ./cmd/trueup

packer-plugin:
	CGO_ENABLED=0 go build -C $(PLUGIN) -trimpath -ldflags '-s -w' -o $(CURDIR)/bin/packer-plugin-trueup

# The address is only the name of a directory among Packer's plugins. Nothing is fetched from it.
install-packer-plugin: packer-plugin
	packer plugins install --force --path bin/packer-plugin-trueup trueup.invalid/trueup/trueup

# The tests under test/ build the binary themselves, which Go's test cache cannot see.
test:
	go test $(RACE) $(TESTFLAGS) -count=1 ./...

test-nodes:
	test/install-tools
	CGO_ENABLED=0 go test $(TESTFLAGS) -tags nodes -count=1 -timeout 30m -parallel 4 ./test/nodes

test-vms:
	test/install-tools
	CGO_ENABLED=0 go test $(TESTFLAGS) -tags nodes -count=1 -timeout 30m -parallel 2 ./test/nodes -vms

lint:
	go vet -tags nodes ./...
	GOOS=darwin go vet ./cmd/...
	go run $(GOLANGCI_LINT) run
	cd $(PLUGIN) && go vet ./... && go run $(GOLANGCI_LINT) run

docs:
	go run ./cmd/trueup doc --markdown > docs/resources.md

bench:
	go test -run '^$$' -bench . ./test/cli

bench-boot:
	test/install-tools
	CGO_ENABLED=0 go test -v -tags nodes -run '^$$' -bench Boot $(TESTFLAGS) -benchtime 1x -timeout 30m ./test/nodes

bench-push:
	test/install-tools
	CGO_ENABLED=0 go test -v -tags nodes -run '^$$' -bench Push $(TESTFLAGS) -benchtime 1x -timeout 60m ./test/nodes
