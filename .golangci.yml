version: "2"

run:
  build-tags: [grpcnotrace, nodes]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - unconvert
    - unparam
  settings:
    errcheck:
      # Whatever we write is synced, and that is checked; closing has nothing to add.
      exclude-functions:
        - (*os.File).Close
        - (io.Closer).Close
        - (io/fs.File).Close
        - (*os.Root).Close
        - (*trueup/internal/host.Reader).Close
        - (*trueup/internal/clients/cri.Client).Close
    nolintlint:
      require-explanation: true
      require-specific: true

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [trueup]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
