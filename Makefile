export CGO_ENABLED := 0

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

.PHONY: bench install dist check build test test-race test-unprivileged test-hosts test-kernels test-transparency fuzz lint cross clean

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

check: lint cross test

# The test cache cannot see the sources of the binaries that the acceptance tests build, hence -count=1.
test:
	go test -count=1 ./...
ifeq ($(shell uname -s),Linux)
	$(MAKE) test-race
endif
ifeq ($(shell uname -s):$(shell id -u),Linux:0)
	$(MAKE) test-unprivileged
endif

# The Endpoint Security source, called from the threads of its stand-in. The race detector needs cgo.
test-race:
	CGO_ENABLED=1 go test -count=1 -race ./esauth/endpointsecurity

# Needs root. The binaries are built first, since the other user may have no access to Go or to this tree.
test-unprivileged:
	set -e; dir=$$(mktemp -d); trap 'rm -rf "$$dir"' EXIT; \
	$(BUILD) -o "$$dir/" ./cmd/contain $(PROBE); \
	go test -c -o "$$dir/e2e.test" ./internal/test/e2e; \
	chmod -R a+rX "$$dir"; cd "$$dir"; \
	CONTAIN_TEST_BIN="$$dir" setpriv --reuid=$(UNPRIVILEGED) --regid=$(UNPRIVILEGED) --clear-groups \
		./e2e.test -test.timeout=10m

# Needs root.
test-hosts:
	.ci/hosts

# KERNELS picks others than the default, such as 6.1/arm64.
test-kernels:
	.ci/kernels $(KERNELS)

# Needs root, and CPython's test suite.
test-transparency:
	go test -count=1 -tags transparency -timeout 20m -v ./internal/test/transparency

# A short run of each fuzz target. What it finds is left under the package's testdata/fuzz, to be committed.
FUZZTIME := 20s
fuzz:
	set -e; grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ target; do \
		go test -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) "$${file%/*}"; \
	done

lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "gofmt would change: $$unformatted" >&2; exit 1; }
	GOOS=linux golangci-lint run --build-tags transparency ./... $(PROBE) ./testdata/true ./internal/core/blocking/testdata/race
	GOOS=darwin golangci-lint run ./...
	actionlint .github/workflows/*.yml

cross:
	GOOS=linux GOARCH=amd64 $(BUILD) ./... $(PROBE)
	GOOS=linux GOARCH=arm64 $(BUILD) ./... $(PROBE)
	GOOS=darwin GOARCH=amd64 $(BUILD) ./...
	GOOS=darwin GOARCH=arm64 $(BUILD) ./...
	GOOS=js GOARCH=wasm $(BUILD) ./grant

clean:
	rm -rf bin dist
