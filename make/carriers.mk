.PHONY: idle-quic

idle-quic: native ## Leave QUIC links to and from the Rust runtime idle for 70 s, with the default times
	go test ./internal/interop -count=1 -run=TestIdleQUIC -idle=70s
