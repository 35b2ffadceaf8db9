version: "2"

run:
  allow-parallel-runners: true
  build-tags: [upgrade, microvm, hosts]

linters:
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
  settings:
    errcheck:
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    nolintlint:
      require-specific: true
      require-explanation: true
      allow-unused: true
    forbidigo:
      analyze-types: true
      forbid:
        - { pattern: '^store\.Store\.DB$', msg: SQL belongs in store or under internal/audit }
        - { pattern: '^pgx\.QueryExecModeDescribeExec$', msg: it fails behind PgBouncer; use QueryExecModeCacheDescribe }
    # Imports point one way; docs/architecture.md has the picture. Tests may import what they need.
    depguard:
      rules:
        leaves:
          list-mode: lax
          files: ["${base-path}/internal/lib/**", "${base-path}/job/**", "${base-path}/netguard/**", "${base-path}/migrations/**", "${base-path}/images/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "this package imports only internal/lib" }
        queue:
          list-mode: lax
          files: ["${base-path}/queue/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib, github.com/sandtrail/sandtrail/job]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "queue imports only job" }
        store:
          list-mode: lax
          files: ["${base-path}/store/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib, github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/migrations]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "store imports only job and migrations" }
        client:
          list-mode: lax
          files: ["${base-path}/client/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib, github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/queue, github.com/sandtrail/sandtrail/store]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "client imports only job, queue and store" }
        executor:
          list-mode: lax
          files: ["${base-path}/executor/**", "!${base-path}/executor/internal/**", "!${base-path}/executor/guest/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib, github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/executor]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "executor imports only job" }
        guest:
          list-mode: lax
          files: ["${base-path}/executor/guest/**", "${base-path}/executor/internal/wire/**", "${base-path}/executor/internal/boxfs/**", "${base-path}/executor/internal/vm/**", "${base-path}/executor/internal/boxroot/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib, github.com/sandtrail/sandtrail/executor/internal/wire, github.com/sandtrail/sandtrail/executor/internal/boxfs, github.com/sandtrail/sandtrail/executor/internal/vm, github.com/sandtrail/sandtrail/executor/internal/boxroot]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "the guest imports only the wire protocol, boxfs, boxroot and vm" }
        executor-parts:
          list-mode: lax
          files: ["${base-path}/executor/internal/guestconn/**", "${base-path}/executor/internal/mask/**", "${base-path}/executor/internal/pkgcache/**", "${base-path}/executor/internal/verdict/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib, github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/executor/internal/wire]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "this part of the executor uses no other" }
        executor-internal:
          list-mode: lax
          files: ["${base-path}/executor/internal/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib, github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/executor/internal]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "the parts of the executor import only each other" }
        audit:
          list-mode: lax
          files: ["${base-path}/internal/audit/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib, github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/store, github.com/sandtrail/sandtrail/queue, github.com/sandtrail/sandtrail/client, github.com/sandtrail/sandtrail/internal/audit]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "the audit packages know nothing of workers or of the API" }
        worker:
          list-mode: lax
          files: ["${base-path}/internal/worker/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib, github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/store, github.com/sandtrail/sandtrail/queue, github.com/sandtrail/sandtrail/executor, github.com/sandtrail/sandtrail/netguard, github.com/sandtrail/sandtrail/internal/checkout, github.com/sandtrail/sandtrail/internal/environment, github.com/sandtrail/sandtrail/internal/imagestore]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "the worker knows nothing of producers, the API or the ledger" }
        repositories:
          list-mode: lax
          files: ["${base-path}/internal/checkout/**", "${base-path}/internal/environment/**", "${base-path}/internal/imagestore/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib, github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/store, github.com/sandtrail/sandtrail/executor, github.com/sandtrail/sandtrail/internal/environment, github.com/sandtrail/sandtrail/internal/imagestore]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "the worker gives these packages their network and their policy" }
        services:
          files: ["${base-path}/internal/**", "!${base-path}/internal/api/**", "!$test"]
          deny:
            - { pkg: github.com/sandtrail/sandtrail/internal/api, desc: only commands start the API }
            - { pkg: github.com/sandtrail/sandtrail/internal/worker, desc: only commands start a worker }
        test-tools:
          files: ["$all", "!$test", "!${base-path}/tests/**", "!${base-path}/bench/**"]
          deny:
            - { pkg: github.com/sandtrail/sandtrail/internal/dev/testenv, desc: it is for tests }
        sql:
          files: ["$all", "!$test", "!${base-path}/store/**", "!${base-path}/internal/audit/**", "!${base-path}/internal/dev/**", "!${base-path}/tests/**", "!${base-path}/bench/**"]
          deny:
            - { pkg: github.com/jackc/pgx, desc: SQL belongs in store or under internal/audit }
        glob:
          files: ["$all", "!${base-path}/internal/lib/glob/**"]
          deny:
            - { pkg: github.com/bmatcuk/doublestar, desc: use internal/lib/glob }
        engine:
          files: ["$all", "!${base-path}/executor/docker/**"]
          deny:
            - { pkg: github.com/docker/docker, desc: only executor/docker speaks to the engine }
        asynq:
          files: ["$all", "!${base-path}/queue/**", "!$test"]
          deny:
            - { pkg: github.com/hibiken/asynq, desc: only queue speaks to asynq }
  exclusions:
    rules:
      - linters: [forbidigo]
        path: '^(internal/(audit|dev)|tests|bench)/|_test\.go$'
      # A deferred clean-up has nobody to tell.
      - linters: [errcheck]
        source: '^\s*defer .*\b(Close|Remove|RemoveAll|Rollback)\('

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/sandtrail/sandtrail]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
