.DEFAULT_GOAL := test
# A target that names no file is a command.
.PHONY: $(shell sed -nE 's/^([a-z][a-z-]*):.*/\1/p' Makefile)

LINTER_VERSION := v2.15.0
LINTER := $(CURDIR)/bin/golangci-lint-$(LINTER_VERSION)/golangci-lint
MODULES := . $(patsubst %/go.mod,%,$(wildcard examples/*/go.mod tools/*/go.mod))
WHEEL := native/target/wheel
PYTHON ?= python3
SEED ?= 1

# in_modules runs a command in each Go module, and stops at the first failure.
in_modules = @for module in $(MODULES); do echo "$$module: $(1)"; (cd $$module && $(1)) || exit 1; done

help: ## List the targets
	@grep -E '^[a-z-]+:.*## ' Makefile | sed -E 's/:.*## /\t/' | expand -t 18

# Building

demo: need-cc need-cargo generate native ## Stream, cancel, send a tensor and resume, through cgo against the Rust server
	go run ./examples/demo native/target/release

generate: ## Regenerate everything that comes from schema/
	go run ./tools/nnrpgen generate

generate-check: ## Fail if a generated file is stale, missing or orphaned
	go run ./tools/nnrpgen generate --check

CARGO_BUILD := cargo build --release --locked --workspace --manifest-path native/Cargo.toml --target-dir native/target

# rust builds a part of native/, with the whole workspace's features so that the parts share their dependencies.
# If it fails, the files of an earlier build go, so that no test runs against them.
rust = $(CARGO_BUILD) $(1) || { rm -f $(addprefix native/target/release/,$(2)); exit 1; }

native: need-cargo ## Build each part of native/ that compiles, into native/target/release
	@$(MAKE) --keep-going --no-print-directory native-library native-oracle native-peer

native-library: need-cargo ## Build only the Rust library, and the check of its C ABI
	$(call rust,--exclude nnrp-oracle --lib,libnnrp_native.*)
	$(call rust,--bin nnrp-layout,nnrp-layout)

native-oracle: need-cargo ## Build only the oracle, for the comparison with nnrp-core
	$(call rust,--bin nnrp-oracle,nnrp-oracle)

native-peer: need-cargo ## Build only the reference peer and the conformance runner
	$(call rust,--bin nnrp-peer --bin nnrp-wire-cases,nnrp-peer nnrp-wire-cases)

# A part that does not compile fails only the tests that need it.
native-for-tests: need-cargo
	-@$(MAKE) --no-print-directory native

prebuilt: $(WHEEL)/nnrp/native_artifacts ## Fetch the authors' prebuilt per-carrier libraries

$(WHEEL)/nnrp/native_artifacts:
	@$(PYTHON) -m pip --version >/dev/null || { echo "$(PYTHON) has no pip, which fetches the authors' prebuilt libraries" >&2; exit 1; }
	$(PYTHON) -m pip install --quiet --no-deps --only-binary :all: --upgrade --target $(WHEEL) nnrp-py==1.0.0rc4.post20

# A VERSION such as 4.15 is a preview of 1.0.0.
upstream: need-cargo ## Print the edit of schema/ that a release needs (VERSION=4.15); APPLY=1 writes it
	@go run ./tools/upstream $(if $(filter-out 0,$(APPLY)),-apply) '$(VERSION)'

pin: need-cargo ## Move native/ to a release (VERSION=4.15)
	@go run ./tools/upstream -pin '$(VERSION)'

need-go:
	@command -v go >/dev/null || { echo "go is not on PATH: install Go 1.26 or later (https://go.dev/dl)" >&2; exit 1; }

need-cc: need-go
	@command -v $$(go env CC) >/dev/null || { echo "no C compiler is on PATH: ffi and the race detector need gcc or clang" >&2; exit 1; }

need-cargo:
	@command -v cargo >/dev/null || { echo "cargo is not on PATH: the Rust runtime and test peers need a Rust toolchain (https://rustup.rs)" >&2; exit 1; }

# The tests, which need nothing outside the clone

test: need-go need-cc need-cargo generate-check lint cross-build go-test test-ffi install-test ## Set up, lint and test everything

lint: $(LINTER) ## Run gofmt, go vet and golangci-lint, and check that go.mod is tidy
	$(call in_modules,go mod tidy -diff)
	$(call in_modules,$(LINTER) run ./...)

$(LINTER):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINTER_VERSION)

cross-build:
	for os in linux darwin windows; do CGO_ENABLED=0 GOOS=$$os go build ./... || exit 1; done

go-test: native-for-tests prebuilt
	$(call in_modules,go test -race ./...)
	go test -run Warm ./nnrp/tensor # the race detector allocates

test-ffi: native-for-tests prebuilt ## Test the binding under cgo's strictest pointer checks, and without cgo
	GOEXPERIMENT=cgocheck2 go test ./ffi/...
	CGO_ENABLED=0 go test ./ffi -run WithoutCgo

install-test: native-for-tests ## Install the module and its tools as a user would, from a git URL and from a zip
	go test -tags install -count=1 ./tests/install

# Tests that need something more

CONFORMANCE ?= ../shared/conformance

conformance: ## Test against the authors' vectors and recipes (CONFORMANCE=folder)
	@for part in cases vectors openai-compatible; do test -d '$(CONFORMANCE)'/$$part || { \
		echo "$(CONFORMANCE) has no folder $$part. Get https://github.com/NagareWorks/nnrp-conformance at commit 54f7f6c."; \
		echo "Copy cases/ and vectors/ from its protocol/nnrp-1-preview4 to one folder, and its chat recipes to openai-compatible/ there."; \
		echo "Then run: make conformance CONFORMANCE=that/folder"; exit 1; } >&2; done
	CONFORMANCE="$$(cd '$(CONFORMANCE)' && pwd)" go test -tags conformance -count=1 ./tests/conformance

# One environment has every Python package. A target gets those of a requirements file by depending on $(PIP)/that/file.
VENV := $(CURDIR)/bin/venv
PIP := $(VENV)/requirements
BENCH_PACKAGES := $(PIP)/tools/bench/python/requirements.txt
EXAMPLE_PACKAGES := $(PIP)/examples/python/requirements.txt
PYTHON_TEST := PYTHON=$(VENV)/bin/python go test

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(PIP)/%: % | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet -r $<
	@mkdir -p $(@D) && touch $@

test-python: $(PIP)/tests/python/requirements.txt $(BENCH_PACKAGES) native-for-tests ## Test against the authors' Python SDK
	$(PYTHON_TEST) -tags python -count=1 ./tests/python
	$(PYTHON_TEST) -tags python -count=1 -run Python ./tests/clientfuzz
	$(PYTHON_TEST) -C tools/bench -tags python -count=1 -run Python .

test-model: $(EXAMPLE_PACKAGES) ## Check examples/python against its model run directly; downloads 90 MB from huggingface.co
	$(PYTHON_TEST) -tags python -count=1 -timeout=5m ./examples/python

lint-python: $(PIP)/tools/lint-requirements.txt $(BENCH_PACKAGES) $(EXAMPLE_PACKAGES) ## Run ruff and mypy on the Python outside tests
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --diff
	$(VENV)/bin/mypy

# Views of tensors depend on byte order and alignment. An x86-64 Linux kernel runs 386 programs itself.
# Under qemu-s390x the kernel refuses quic-go's segmented UDP writes, so they are turned off there.
PORTABLE := ./nnrp/... ./internal/... ./tests/codec ./examples/batch

test-arch: ## Run the Go packages' tests on 386, and on arm64 and big-endian s390x under qemu-user
	@command -v qemu-s390x >/dev/null || { echo "qemu-s390x is not on PATH: install Debian's qemu-user" >&2; exit 1; }
	GOARCH=386 go test $(PORTABLE)
	GOARCH=arm64 go test -exec qemu-aarch64 $(PORTABLE)
	QUIC_GO_DISABLE_GSO=true GOARCH=s390x go test -exec qemu-s390x $(PORTABLE)

test-windows: need-go ## Run the behaviour suite on a named pipe, and the carriers on TCP, under Wine
	tests/windows/wine/go-test -count=1 -timeout=5m ./tests/behaviour ./tests/windows ./internal/syserr

test-released: ## Run this tree against the last release, as its client and as its server (needs the clone's history)
	go test -tags released -count=1 ./tests/released

test-proxy: ## Restart servers behind HAProxy, which must be installed, a few times
	go test -race -tags haproxy ./tests/proxy

openai-live: ## Compare a real model's text, direct and over NNRP (BASE_URL=http://localhost:8080/v1 MODEL=name)
	go test -tags live -count=1 -v -run TestLiveBackend ./nnrp/openai

# Long runs

FUZZTIME ?= 10s
FUZZ ?= .
ROUNDS ?= 100
SCHEDULES ?= 100000
LONG_FAULTS := go test ./tests/faults -count=1 -timeout=2h -v

# Go fuzzes one target at a time. Its listing has a package's targets first, then its name on an "ok" line.
# Go 1.26 sometimes reports the end of -fuzztime as a failure with no input; such a run is made again.
# By default it also spends up to a minute on shrinking each new input, in which a slow target searches nothing.
fuzz: ## Run each fuzz target whose name matches FUZZ, for FUZZTIME
	@log=$$(mktemp); trap 'rm -f $$log' EXIT; ran=0 failed=; for module in $(MODULES); do \
		listing=$$(go test -C $$module -list '^Fuzz' ./...) || { echo "$$listing" >&2; exit 1; }; \
		for found in $$(echo "$$listing" | awk -v pattern='$(FUZZ)' '/^Fuzz/ && $$1 ~ pattern { names[n++] = $$1 } \
				$$1 == "ok" { for (i = 0; i < n; i++) print $$2 ":" names[i]; n = 0 }'); do \
			echo "== $$found"; ran=$$((ran + 1)); \
			run() { go test -C $$module -run '^$$' -fuzz "^$${found#*:}\$$" -fuzztime '$(FUZZTIME)' -fuzzminimizetime 100x $${found%:*} 2>&1 | tee $$log; grep -q '^ok' $$log; }; \
			run || { grep -qx ' *context deadline exceeded' $$log && ! grep -q 'Failing input' $$log && run; } || failed="$$failed $$found"; \
		done; \
	done; \
	test $$ran -gt 0 || { echo "no fuzz target matches '$(FUZZ)'" >&2; exit 1; }; \
	test -z "$$failed" || { printf 'FAILED %s\n' $$failed >&2; exit 1; }; \
	echo "$$ran fuzz targets passed, $(FUZZTIME) each"

fuzz-mutants: ## Require nnrp fuzz to find the mutants of our server's validators; ONLY=pattern picks some
	go test ./tests/fuzz -count=1 -timeout=60m -parallel=8 -v -run=Mutants -mutants='$(or $(ONLY),.)'

differential: native-oracle ## Compare the codecs with the pinned nnrp-core, on far more cases than the tests do
	go run ./tools/differential -rounds '$(ROUNDS)' -seed '$(SEED)'

random-schemas: ## Compile 1000 random schemas and run the generated tests of 40; SEED=n picks others
	go test ./gen -count=1 -timeout=30m -run='Compiles|OwnTests' -schemas=1000 -schemas.run=40 -schemas.seed=$(SEED)

drift: ## Try 300 random edits of the schema between a real client and server; SEED=n picks others
	go test ./gen -count=1 -timeout=60m -v -run=NoEditDrifts -edits=300 -schemas.seed=$(SEED)

rollouts: ## Try diff's verdicts on 600 random edits between old and new peers; SEED=n picks others
	go test ./gen -count=1 -timeout=60m -v -run=VerdictsHold -rollouts=600 -schemas.seed=$(SEED)

mutants: ## Try every mutant of the generated code on the generated tests; ONLY=pattern picks some
	go test ./gen -count=1 -timeout=60m -v -run=KillMutants -mutants='$(or $(ONLY),.)'

handshake-drift: ## Try each edit of the constants, the header and the handshake
	go test ./gen -count=1 -timeout=60m -v -run=TheHandshake -handshake.all

simulate: ## Run 100,000 random schedules over faulty links; SEED=n starts elsewhere
	cd tests/simulation && go test -timeout=2h -schedules=$(SCHEDULES) -seed=$(SEED)

siege: ## Measure a server under 1,000 bad peers (Linux)
	$(LONG_FAULTS) -run Siege -siege.connections=1000

soak: ## Run 10 million operations on one session, and 100,000 sessions (Linux)
	$(LONG_FAULTS) -run Soak -soak.operations=10000000 -soak.sessions=100000

soak-ffi: native ## Soak the Rust runtime against the Rust server, with a tenth of the operations (Linux)
	$(LONG_FAULTS) -run Soak -soak.operations=1000000 -soak.sessions=100000 -soak.ffi

proxy-soak: ## Restart servers behind HAProxy 100 times for each carrier, under load
	go test -tags haproxy -count=1 -v -timeout 20m ./tests/proxy -restarts 100

test-links: ## Run every network carrier through a long, a slow and a vanishing link (3 min)
	go test ./tests/interop -count=1 -tags long -run TestLink -parallel 4 -v

idle-quic: native ## Leave QUIC links to and from the Rust runtime idle for 70 s, with the default times
	go test ./tests/interop -count=1 -run=TestIdleQUIC -idle=70s

test-ffi-idle: native ## Leave a QUIC link idle for longer than Rust allows (45 s)
	go test ./ffi -count=1 -tags long -run IdleQUIC

# Benchmarks. BENCH takes more flags, as in: make bench BENCH='-workloads unary -carriers tcp'. BENCH=-help lists them.

RUN_BENCH := bin/bench -peer native/target/release/nnrp-peer -python $(VENV)/bin/python

bench: bench-build $(BENCH_PACKAGES) ## Compare our speed with the authors' SDKs, gRPC, DRPC and net/http, and draw docs/speed.svg
	@$(RUN_BENCH) $(or $(BENCH),-chart docs/speed.svg)

bench-stock: bench-build $(BENCH_PACKAGES) ## Run only the part of bench that calls the authors' servers as shipped
	@$(RUN_BENCH) -suite stock $(BENCH)

bench-wide: bench-build ## Time other carriers, sizes, latency, codecs, tensors and idle sessions
	@$(RUN_BENCH) -suite wide $(BENCH)

bench-ffi: native ## Time the binding against bare calls to the C ABI, and measure its CPU use while waiting
	go test ./ffi -run '^$$' -bench . -benchtime 3s -count 3

bench-build: native
	@go build -C tools/bench -o ../../bin/bench .
