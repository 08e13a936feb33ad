.PHONY: openai-live
openai-live: ## Compare a real model's text, direct and over NNRP (BASE_URL=http://localhost:8080/v1 MODEL=name)
	go test -tags live -count=1 -v -run TestLiveBackend ./nnrp/openai
