.PHONY: native need-cargo

native: need-cargo ## Build the Rust library, reference peer, conformance runner and oracle, into native/target/release
	cargo build --release --locked --workspace --manifest-path native/Cargo.toml --target-dir native/target

need-cargo:
	@command -v cargo >/dev/null || { echo "cargo is not on PATH: the Rust runtime and test peers need a Rust toolchain (https://rustup.rs)" >&2; exit 1; }
