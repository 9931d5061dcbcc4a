version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    nolintlint: {require-explanation: true, require-specific: true}
    depguard:
      rules:
        # A library user compiles none of the Temporal server.
        server:
          files: ["!**/internal/embedded/**"]
          deny:
            - {pkg: go.temporal.io/server, desc: only internal/embedded links the server}
            - {pkg: github.com/temporalio/ui-server, desc: only internal/embedded links the UI}
        # Workflows are replayed, so they do no I/O.
        workflows:
          files: ["**/workflows/*.go", "**/internal/order/*.go", "!$test"]
          deny:
            - {pkg: github.com/stretto/stretto/internal/db, desc: go through an activity}
            - {pkg: math/rand, desc: not deterministic}
            - {pkg: net, desc: go through an activity}
            - {pkg: os, desc: go through an activity}
  exclusions:
    presets:
      - std-error-handling # Close and printing have no useful error path

formatters:
  enable: [gofmt]
