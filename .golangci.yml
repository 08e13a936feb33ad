version: "2"
run:
  build-tags: [conformance, haproxy, install, live, long, python, released]
linters:
  enable: [errorlint, gocritic, misspell, revive, unconvert, unparam, nolintlint]
  settings:
    gocritic:
      disable-all: true
      enabled-checks: [initClause]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
