.PHONY: proxy-soak pool-bench

proxy-soak: ## Restart servers behind HAProxy 100 times for each carrier, under load
	go test -count=1 -v -timeout 20m ./internal/proxytest -restarts 100

pool-bench: ## Compare a call through a Pool with one on a session
	go test -run '^$$' -bench PoolOverhead -count 5 ./nnrp
