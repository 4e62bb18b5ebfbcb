export CGO_ENABLED := 0
# Go compiles everything again for each set of flags, so the tests and the linters use the build's.
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

BUILD := go build -trimpath
BINARY := bin/contain
DIST := dist
PREFIX := /usr/local
TARGET = $(DESTDIR)$(PREFIX)
# The newest tag, or for an untagged tree a version that sorts before any.
VERSION := $(patsubst v%,%,$(shell git describe --tags --match 'v[0-9]*' 2>/dev/null || echo "0.0.0+$$(git rev-parse --short HEAD 2>/dev/null || echo unknown)"))
# ./... leaves out testdata, and the probe is for Linux alone.
PROBE := ./testdata/probe
# The overflow id, which owns no files.
UNPRIVILEGED := 65534

.PHONY: build install dist bench demo check fuzz lint cross clean test test-race test-slow test-transparency test-jobs test-matrix
.PHONY: test-unprivileged test-hosts test-kernels test-places test-place-nobody test-place-view test-place-docker test-place-6.1 test-place-6.12

build:
	$(BUILD) -ldflags '-s -X main.version=$(VERSION)' -o $(BINARY) ./cmd/contain

install: build
	mkdir -p $(TARGET)/bin $(addprefix $(TARGET)/share/,man/man1 bash-completion/completions zsh/site-functions fish/vendor_completions.d)
	install -m 755 $(BINARY) $(TARGET)/bin/contain
	$(BINARY) help --man >$(TARGET)/share/man/man1/contain.1
	$(BINARY) completion bash >$(TARGET)/share/bash-completion/completions/contain
	$(BINARY) completion zsh >$(TARGET)/share/zsh/site-functions/_contain
	$(BINARY) completion fish >$(TARGET)/share/fish/vendor_completions.d/contain.fish

dist:
	packaging/dist.sh $(VERSION) $(DIST)

# BENCH takes the flags of internal/test/bench, such as --only start.
bench: build
	$(BUILD) -o bin/bench ./internal/test/bench
	bin/bench --contain $(BINARY) $(BENCH)

demo:
	@packaging/demo.sh

check: lint cross test

# For any user with Go. It ends with what it skipped for lack of a tool.
test:
	.ci/gotest -timeout 20m ./...

# The Endpoint Security source, called from the threads of its stand-in. The race detector needs cgo.
test-race:
	CGO_ENABLED=1 .ci/gotest -race ./esauth/endpointsecurity

# The tests in files with the build tag slow: long stress, and those that compile Go's library again for another platform or with other settings.
SLOW_FILES = $(shell grep -rlx --include='*_test.go' '//go:build slow' .)
test-slow:
	.ci/gotest -tags slow -timeout 20m -run "^($$(sed -n 's/^func \(Test[^(]*\)(.*/\1/p' $(SLOW_FILES) | paste -sd'|' -))\$$" \
		$(sort $(dir $(SLOW_FILES)))

# Needs root, and CPython's test suite.
test-transparency:
	go test -count=1 -tags transparency -timeout 20m -v ./internal/test/transparency

# Real tools on small projects under -P. Needs root and micromamba, and installs the tools.
test-jobs:
	.ci/jobs

# The next three repeat the acceptance tests elsewhere. RUN is a pattern that selects some.

# Needs root.
test-unprivileged:
	USERS=$(UNPRIVILEGED) .ci/hosts plain

# Needs root.
test-hosts:
	.ci/hosts

# KERNELS picks others than the default, such as 6.1/arm64.
test-kernels:
	.ci/kernels $(KERNELS)

# The part of those three that CI runs, by the table in .ci/places.
test-places: test-place-nobody test-place-view test-place-docker test-place-6.1 test-place-6.12

test-place-nobody:
	run=$$(.ci/select nobody) && RUN=$$run USERS=$(UNPRIVILEGED) .ci/hosts plain

test-place-view:
	run=$$(.ci/select view) && RUN=$$run USERS=$(UNPRIVILEGED) .ci/hosts view

test-place-docker:
	run=$$(.ci/select docker) && RUN=$$run USERS=0 .ci/hosts docker

test-place-6.1 test-place-6.12: test-place-%:
	run=$$(.ci/select $*) && RUN=$$run USERS=$(UNPRIVILEGED) LIMIT=25m .ci/kernels $*

# Every test in every place, as each user, with the races at their full length and no skip allowed. Needs root, and installs what else it needs.
test-matrix:
	CONTAIN_TEST_RACE_DIVISOR=1 .ci/run lint cross test test-race test-slow test-transparency test-unprivileged test-place-view test-hosts test-kernels

# A short run of each fuzz target. What it finds is left under the package's testdata/fuzz, to be committed.
FUZZTIME := 20s
fuzz:
	set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "$${file%/*}"; \
	done

lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "gofmt would change: $$unformatted" >&2; exit 1; }
	GOOS=linux golangci-lint run --build-tags slow,transparency,record,jobs,guest ./... $(PROBE) ./testdata/true ./internal/core/blocking/testdata/race
	GOOS=darwin golangci-lint run --build-tags slow ./...
	actionlint .github/workflows/*.yml
	.ci/select nobody >/dev/null

cross:
	GOOS=linux GOARCH=amd64 $(BUILD) ./... $(PROBE)
	GOOS=linux GOARCH=arm64 $(BUILD) ./... $(PROBE)
	GOOS=darwin GOARCH=amd64 $(BUILD) ./...
	GOOS=darwin GOARCH=arm64 $(BUILD) ./...
	GOOS=js GOARCH=wasm $(BUILD) ./grant

clean:
	rm -rf bin dist
