.PHONY: fuzz differential upstream

FUZZTIME ?= 10s
FUZZ ?= .
ROUNDS ?= 100
SEED ?= 1

fuzz: ## Run each fuzz target whose name matches FUZZ, for FUZZTIME
	scripts/fuzz.sh '$(FUZZTIME)' '$(FUZZ)'

differential: native ## Compare the codecs with the pinned nnrp-core, on far more cases than the tests do
	go run ./tools/differential -rounds '$(ROUNDS)' -seed '$(SEED)'

# A VERSION such as 4.15 is a preview of 1.0.0.
upstream: need-cargo ## List how another release of nnrp-core differs from schema/ (VERSION=4.15)
	@test -n '$(VERSION)' || { echo "say which release of nnrp-core: make upstream VERSION=4.15" >&2; exit 1; }
	go run ./tools/differential -rounds 10 -upstream '$(if $(word 3,$(subst ., ,$(VERSION))),,1.0.0-preview.)$(VERSION)'
