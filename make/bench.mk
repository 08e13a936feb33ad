.PHONY: bench bench-wide bench-build

# BENCH takes more flags, as in: make bench BENCH='-workloads unary -carriers tcp'. BENCH=-help lists them.
bench: bench-build ## Compare our speed with the Rust SDK, gRPC-Go and a bare socket
	@bin/bench -peer native/target/release/nnrp-peer $(BENCH)

bench-wide: bench-build ## Time other carriers, sizes, latency, codecs, tensors and idle sessions
	@bin/bench -peer native/target/release/nnrp-peer -suite wide $(BENCH)

bench-build: native
	@go build -C tools/bench -o ../../bin/bench .
