//! nnrp-core's parsers and checks, as the build script found them in its source.

use nnrp_core::{CommonHeader, MessageType, NnrpError};
use nnrp_oracle::Fields;

/// The declarations of nnrp-core and nnrp-ffi, as one line of JSON. build/source.rs defines it.
pub const DECLARATIONS: &str = include_str!(concat!(env!("OUT_DIR"), "/declarations.json"));

pub type Verdict = Result<(), NnrpError>;

pub struct Packet<'a> {
    pub header: CommonHeader,
    pub metadata: &'a [u8],
    /// The metadata, then the body.
    pub payload: &'a [u8],
}

/// A struct that nnrp-core parses.
pub struct Layout {
    pub name: &'static str,
    pub parse: fn(&[u8]) -> Result<Vec<(&'static str, u64)>, NnrpError>,
    /// The checks of a message that carries the struct, beyond parsing it.
    pub rules: &'static [fn(&Packet) -> Verdict],
    /// The parser of the struct together with its tail.
    pub tail: Option<fn(&Packet) -> Verdict>,
}

// LAYOUTS, ONE_HEADER and ANY_HEADER.
include!(concat!(env!("OUT_DIR"), "/layouts.rs"));

/// The verdict on a message without metadata: that of the check written for its type, which is the
/// one that accepts a bare header of that type, or else that of the general checks.
pub fn check_bare(header: &CommonHeader) -> Verdict {
    let message = header.message_type;
    match ONE_HEADER.iter().find(|check| check(&CommonHeader::new(message, 0, 0)).is_ok()) {
        Some(check) => check(header),
        None => ANY_HEADER.iter().try_for_each(|check| check(header, message)),
    }
}
