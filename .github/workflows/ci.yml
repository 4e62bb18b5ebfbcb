name: CI

on:
  push:
  pull_request:

permissions:
  contents: read

jobs:
  # .ci/run is written for Debian 12. The tests make namespaces and mounts, and need a /tmp that is no overlay.
  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: debian:12
      options: --privileged --init
      volumes: [/tmp]
    steps:
      - name: Install what the checkout needs
        run: apt-get update -q && apt-get install -qy --no-install-recommends ca-certificates git
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Install micromamba, with which .ci/run gets a newer git
        uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Let root's git read the checkout
        run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - name: Let unprivileged tests make user namespaces
        run: echo 0 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
      - name: Lint, cross-build and test
        run: bash .ci/run

  # A hosted runner has no Endpoint Security entitlement, so this tests Seatbelt alone.
  macos:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-15-intel, macos-26]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    env:
      CGO_ENABLED: "0"
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - name: Check the property lists
        run: plutil -lint packaging/macos/Info.plist packaging/macos/contain.entitlements
      - name: Test enforcement
        run: go test -count=1 -tags slow ./internal/test/e2e/mac ./internal/macos/... ./internal/core/resolve ./internal/core/terminal ./internal/lib/openpty ./internal/core/plan
      - name: Say what this host enforces
        if: ${{ !cancelled() }}
        run: go run ./cmd/contain doctor
