.PHONY: test-proxy proxy-soak

test-proxy: ## Restart servers behind HAProxy, which must be installed, a few times
	go test -race -tags haproxy ./internal/proxytest

proxy-soak: ## Restart servers behind HAProxy 100 times for each carrier, under load
	go test -tags haproxy -count=1 -v -timeout 20m ./internal/proxytest -restarts 100
