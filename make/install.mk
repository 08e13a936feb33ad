.PHONY: install-test

install-test: native ## Install the module and its tools as a user would, from a git URL and from a zip
	go test -tags install -count=1 ./internal/installtest
