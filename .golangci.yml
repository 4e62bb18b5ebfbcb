version: "2"

run:
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - lll
    - nolintlint
    - reassign
    - wastedassign
  settings:
    errorlint:
      # System calls return a bare Errno, which == compares correctly.
      comparison: false
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
      # A directive may be needed on one platform only.
      allow-unused: true
  exclusions:
    presets:
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
