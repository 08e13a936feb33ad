.PHONY: generate generate-check

generate: ## Regenerate everything that comes from schema/
	go run ./tools/nnrpgen generate

generate-check: ## Fail if a generated file is stale, missing or orphaned
	go run ./tools/nnrpgen generate --check
