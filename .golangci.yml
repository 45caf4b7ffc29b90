version: "2"

run:
  build-tags: [e2e]
  allow-parallel-runners: true

linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert]
  settings:
    depguard:
      rules:
        memberlist:
          files: ["$all", "!**/transport/*.go"]
          deny:
            - pkg: github.com/hashicorp/memberlist
              desc: only package transport may import memberlist
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    # Allows an unchecked Close, Flush, Remove or print.
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
