//! Cargo builds no shared library for a dependency, so this crate links one and re-exports its C ABI.

pub use nnrp_ffi::*;
