.PHONY: fuzz differential upstream

FUZZTIME ?= 10s
FUZZ ?= .
ROUNDS ?= 100
SEED ?= 1

# Runs each fuzz target whose name matches FUZZ, for FUZZTIME.
fuzz:
	scripts/fuzz.sh '$(FUZZTIME)' '$(FUZZ)'

# Compares the generated codecs with the pinned nnrp-core, on far more cases than the tests do.
differential: native
	go run ./tools/differential -rounds '$(ROUNDS)' -seed '$(SEED)'

# Lists how another release of nnrp-core differs from schema/. A VERSION such as 4.15 is a preview of 1.0.0.
upstream: need-cargo
	@test -n '$(VERSION)' || { echo "say which release of nnrp-core: make upstream VERSION=4.15" >&2; exit 1; }
	go run ./tools/differential -rounds 10 -upstream '$(if $(word 3,$(subst ., ,$(VERSION))),,1.0.0-preview.)$(VERSION)'
