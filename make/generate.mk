.PHONY: generate generate-check

generate: ## Regenerate everything that comes from schema/
	go run ./tools/nnrpgen generate

generate-check: ## Fail if a generated file is stale, missing or orphaned
	go run ./tools/nnrpgen generate --check

.PHONY: random-schemas

random-schemas: ## Compile 1000 random schemas and run the generated tests of 40; SEED=n picks others
	go test ./gen -count=1 -timeout=30m -run='Compiles|OwnTests' -schemas=1000 -schemas.run=40 -schemas.seed=$(or $(SEED),1)
