version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errname
    - errorlint
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
    # Imports run one way: each package lists the parts of this module that it may use.
    depguard:
      rules:
        ratelimit:
          files: ["**/ratelimit/*.go", "!$test"]
          allow: [$gostd]
        toolkit:
          files: ["**/ratelimit/*/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/paceline/paceline/ratelimit]
          deny: &module
            - pkg: github.com/paceline/paceline
              desc: a package imports only the layers above it, see docs/architecture.md
        base:
          files: ["**/consts/*.go", "**/model/*.go", "**/tx/sign/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/paceline/paceline/consts
            - github.com/paceline/paceline/internal/digits
            - github.com/paceline/paceline/model
            - github.com/paceline/paceline/tx/sign
          deny: *module
        budget:
          files: ["**/budget/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/paceline/paceline/consts
            - github.com/paceline/paceline/ratelimit$
            - github.com/paceline/paceline/ratelimit/filelimit
            - github.com/paceline/paceline/internal
            - github.com/paceline/paceline/model
          deny: *module
        transports:
          files: ["**/ws/*.go", "**/rest/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/paceline/paceline/consts
            - github.com/paceline/paceline/ratelimit$
            - github.com/paceline/paceline/internal
            - github.com/paceline/paceline/model
            - github.com/paceline/paceline/budget
          deny: *module
        feed-and-tx:
          files: ["**/feed/*.go", "**/tx/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/paceline/paceline/consts
            - github.com/paceline/paceline/ratelimit$
            - github.com/paceline/paceline/internal
            - github.com/paceline/paceline/model
            - github.com/paceline/paceline/tx/sign
            - github.com/paceline/paceline/budget
            - github.com/paceline/paceline/ws
            - github.com/paceline/paceline/rest
            - github.com/paceline/paceline/feed/internal
            - github.com/paceline/paceline/tx/internal
          deny: *module
        quote:
          files: ["**/quote/*.go", "!$test"]
          list-mode: lax
          allow:
            - github.com/paceline/paceline/consts
            - github.com/paceline/paceline/model
            - github.com/paceline/paceline/budget
            - github.com/paceline/paceline/tx$
            - github.com/paceline/paceline/tx/sign
          deny: *module
        simulator:
          files: ["**/lightertest/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/paceline/paceline/tx/sign
            - github.com/paceline/paceline/venue/lighter/lightertest
          deny:
            - pkg: github.com/paceline/paceline
              desc: the simulator is the judge, so it shares no figures, limiters or wire structs with the client
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
