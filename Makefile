.DEFAULT_GOAL := test
.PHONY: test lint cross-build go-test help need-go need-cc

LINTER_VERSION := v2.15.0
LINTER := $(CURDIR)/bin/golangci-lint-$(LINTER_VERSION)/golangci-lint
MODULES := . $(patsubst %/go.mod,%,$(wildcard examples/*/go.mod tools/*/go.mod))

# in_modules runs a command in each Go module, and stops at the first failure.
in_modules = @for module in $(MODULES); do echo "$$module: $(1)"; (cd $$module && $(1)) || exit 1; done

test: need-go need-cc need-cargo generate-check lint cross-build go-test install-test ## Set up, lint and test everything

go-test: native
	$(call in_modules,go test -race ./...)

lint: $(LINTER) ## Run gofmt, go vet and golangci-lint, and check that go.mod is tidy
	$(call in_modules,go mod tidy -diff)
	$(call in_modules,$(LINTER) run ./...)

$(LINTER):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

cross-build:
	for os in linux darwin windows; do CGO_ENABLED=0 GOOS=$$os go build ./... || exit 1; done

need-go:
	@command -v go >/dev/null || { echo "go is not on PATH: install Go 1.26 or later (https://go.dev/dl)" >&2; exit 1; }

need-cc: need-go
	@command -v $$(go env CC) >/dev/null || { echo "no C compiler is on PATH: ffi and the race detector need gcc or clang" >&2; exit 1; }

help: ## List the targets
	@grep -hE '^[a-z-]+:.*## ' $(MAKEFILE_LIST) | sed -E 's/:.*## /\t/' | sort | expand -t 18

include $(wildcard make/*.mk)
