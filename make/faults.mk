.PHONY: simulate siege soak soak-ffi

SCHEDULES ?= 100000
LONG_FAULTS := go test ./internal/faults -count=1 -timeout=2h -v

simulate: ## Run 100,000 random schedules over faulty links; SEED=n starts elsewhere
	cd internal/simulation && go test -timeout=2h -schedules=$(SCHEDULES) -seed=$(or $(SEED),1)

siege: ## Measure a server under 1,000 bad peers (Linux)
	$(LONG_FAULTS) -run Siege -siege.connections=1000

soak: ## Run 10 million operations on one session, and 100,000 sessions (Linux)
	$(LONG_FAULTS) -run Soak -soak.operations=10000000 -soak.sessions=100000

soak-ffi: native ## Soak the Rust runtime against the Rust server, with a tenth of the operations (Linux)
	$(LONG_FAULTS) -run Soak -soak.operations=1000000 -soak.sessions=100000 -soak.ffi
