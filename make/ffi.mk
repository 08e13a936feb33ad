.PHONY: prebuilt demo test-ffi test-ffi-idle bench-ffi

PYTHON ?= python3
WHEEL := native/target/wheel

go-test: prebuilt
test: test-ffi

prebuilt: $(WHEEL)/nnrp/native_artifacts ## Fetch the authors' prebuilt per-carrier libraries

$(WHEEL)/nnrp/native_artifacts:
	@$(PYTHON) -m pip --version >/dev/null || { echo "$(PYTHON) has no pip, which fetches the authors' prebuilt libraries" >&2; exit 1; }
	$(PYTHON) -m pip install --quiet --no-deps --only-binary :all: --upgrade --target $(WHEEL) nnrp-py==1.0.0rc4.post20

demo: need-cc need-cargo generate native ## Stream, cancel, send a tensor and resume, through cgo against the Rust server
	go run ./examples/demo native/target/release

test-ffi: native prebuilt ## Test the binding under cgo's strictest pointer checks, and without cgo
	GOEXPERIMENT=cgocheck2 go test ./ffi/...
	CGO_ENABLED=0 go test ./ffi -run WithoutCgo

test-ffi-idle: native ## Leave a QUIC link idle for longer than Rust allows (45 s)
	go test ./ffi -count=1 -tags long -run IdleQUIC

bench-ffi: native ## Time the binding against bare calls to the C ABI, and measure its CPU use while waiting
	go test ./ffi -run '^$$' -bench . -benchtime 3s -count 3
