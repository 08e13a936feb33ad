version: "2"
linters:
  enable: [errorlint, misspell, revive, unconvert, unparam, nolintlint]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
