//! The fields of nnrp-core's structs by name, so that Go can compare what it decodes field for field.

/// A decoded struct whose fields can be listed.
pub trait Fields {
    /// The name and value of each field that is a number. A signed value is sign-extended to 64
    /// bits, and a float is its bits.
    fn fields(&self) -> Vec<(&'static str, u64)>;
}

include!(concat!(env!("OUT_DIR"), "/fields.rs"));
