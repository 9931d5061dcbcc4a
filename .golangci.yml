version: "2"

run:
  timeout: 30m

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, forbidigo, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    forbidigo:
      forbid: [{pattern: '^time\.(Now|Since|Until|After|Sleep|New\w+)$', msg: the rules are given the time}]
    nolintlint: {require-explanation: true, require-specific: true}
    depguard:
      rules:
        # A library user compiles none of the Temporal server.
        server:
          files: ["!**/internal/embedded/**"]
          deny:
            - {pkg: go.temporal.io/server, desc: only internal/embedded links the server}
            - {pkg: github.com/temporalio/ui-server, desc: only internal/embedded links the UI}
        # The rules are pure: all that they know of the world is handed to them.
        rules:
          list-mode: strict
          files: ["**/internal/engine/*.go", "**/internal/order/*.go", "**/internal/request/*.go", "**/internal/prompts/*.go", "!$test"]
          allow:
            - bytes
            - cmp
            - crypto/sha256
            - encoding
            - errors
            - fmt
            - maps
            - net/http$ # for its status codes
            - regexp
            - slices
            - strconv
            - strings
            - time # for its types; forbidigo keeps out the clock
            - unicode
            - github.com/stretto/stretto$
            - github.com/stretto/stretto/internal/order
            - github.com/stretto/stretto/internal/plain
            - github.com/stretto/stretto/internal/prompts
            - github.com/stretto/stretto/internal/protocol
            - github.com/stretto/stretto/internal/request
            - github.com/stretto/stretto/internal/schema
            - github.com/stretto/stretto/internal/text
        # The store holds no rule, and no sentence that a model reads.
        store:
          files: ["**/internal/sqlstore/*.go", "**/store/*/*.go", "!$test"]
          deny:
            - {pkg: github.com/stretto/stretto/internal/prompts, desc: wording belongs to the engine's commands}
            - {pkg: github.com/stretto/stretto/internal/order, desc: rules belong to the engine}
            - {pkg: github.com/stretto/stretto/internal/request, desc: rules belong to the engine}
            - {pkg: go.temporal.io/sdk/client, desc: Temporal is told through the outbox}
        # Steps and calls run, and are tested, without Temporal.
        work:
          files: ["**/internal/ahead/*.go", "**/internal/host/*.go", "**/internal/modelstep/*.go", "**/internal/toolrun/*.go", "**/internal/tasktools/*.go"]
          deny:
            - {pkg: go.temporal.io, desc: only package activities knows of Temporal}
            - {pkg: database/sql, desc: go through a command}
        # Workflows are replayed, so they do no I/O.
        workflows:
          files: ["**/workflows/*.go", "!$test"]
          deny:
            - {pkg: github.com/stretto/stretto/internal/sqlstore, desc: go through an activity}
            - {pkg: github.com/stretto/stretto/internal/host, desc: go through an activity}
            - {pkg: math/rand, desc: not deterministic}
            - {pkg: net, desc: go through an activity}
            - {pkg: os, desc: go through an activity}
  exclusions:
    rules:
      - {path-except: '^internal/(engine|order|request|prompts)/', linters: [forbidigo]}
      # These are deprecated for users, and exported for package worker.
      - {path: '^worker/', linters: [staticcheck], text: 'SA1019: .*activities\.(Config|New|Activities) is deprecated'}
    presets:
      - std-error-handling # Close and printing have no useful error path

formatters:
  enable: [gofmt]
