version: "2"

run:
  allow-parallel-runners: true
  build-tags: [upgrade]

linters:
  enable:
    - bodyclose
    - containedctx
    - copyloopvar
    - depguard
    - errorlint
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
    # Imports point one way. Tests may import what they need.
    depguard:
      rules:
        vocabulary:
          list-mode: lax
          files: ["${base-path}/job/**", "${base-path}/netguard/**", "${base-path}/migrations/**", "${base-path}/images/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/internal/lib/hostrule, github.com/sandtrail/sandtrail/internal/lib/relay]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: this package imports only the two leaves that it shares }
        queue:
          list-mode: lax
          files: ["${base-path}/queue/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/job]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: queue imports only job }
        store:
          list-mode: lax
          files: ["${base-path}/store/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/migrations]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: store imports only job and migrations }
        executor:
          list-mode: lax
          files: ["${base-path}/executor/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/executor, github.com/sandtrail/sandtrail/internal/lib/relay]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: executor imports only job }
        client:
          list-mode: lax
          files: ["${base-path}/client/**", "!$test"]
          allow: [github.com/sandtrail/sandtrail/job, github.com/sandtrail/sandtrail/queue, github.com/sandtrail/sandtrail/store]
          deny:
            - { pkg: github.com/sandtrail/sandtrail, desc: "client imports only job, queue and store" }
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
