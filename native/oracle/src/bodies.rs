//! nnrp-core's parsers of lists, which have no fixed size. Each is given the count and the kinds
//! that the bytes themselves imply, since the Go parsers go by the body alone.
//!
//! The build script sets `has` for each function and field of the release, so that one which lacks
//! a parser still builds.
#![allow(dead_code)]

use nnrp_core::*;

/// The bytes are a capability list.
const CAPABILITIES: u8 = 0xfe;
/// The bytes are a u8 count, that many typed payload descriptors, and their payloads.
const PAYLOADS: u8 = 0xfd;
/// The bytes are a u8 reference mask and an object reference region.
const REFERENCES: u8 = 0xfc;

/// Returns the length of the list, or None for any other subject.
pub fn judge(subject: u8, bytes: &[u8]) -> Option<Result<usize, NnrpError>> {
    match subject {
        #[cfg(has = "decode_capability_tokens")]
        CAPABILITIES => Some(capabilities(bytes)),
        #[cfg(has = "TypedPayloadDescriptor.payload_kind")]
        PAYLOADS => Some(payloads(bytes[0], &bytes[1..])),
        REFERENCES => Some(references(bytes[0], &bytes[1..])),
        _ => None,
    }
}

#[cfg(has = "decode_capability_tokens")]
fn capabilities(list: &[u8]) -> Result<usize, NnrpError> {
    let decode = |count| decode_capability_tokens(list, count).map(|tokens| tokens.len());
    (0..=list.len() as u16).map(decode).reduce(Result::or).expect("the range includes 0")
}

#[cfg(has = "TypedPayloadDescriptor.payload_kind")]
fn payloads(count: u8, bytes: &[u8]) -> Result<usize, NnrpError> {
    let (descriptors, data) = bytes.split_at(usize::from(count) * TYPED_PAYLOAD_DESCRIPTOR_LEN);
    let mut kinds = 0;
    for descriptor in descriptors.chunks(TYPED_PAYLOAD_DESCRIPTOR_LEN) {
        kinds |= TypedPayloadDescriptor::parse(descriptor)?.payload_kind.bit();
    }
    let region =
        TypedPayloadRegion::parse(PayloadKindBitmap(kinds), count.into(), descriptors, data)?;
    Ok(region.descriptors().len())
}

fn references(mask: u8, bytes: &[u8]) -> Result<usize, NnrpError> {
    let region = ObjectReferenceRegion::parse(bytes)?;
    let mode = if mask == 0 { SubmitMode::Inline } else { SubmitMode::Mixed };
    region.validate_submit_mask(mode, mask.into())?;
    Ok(region.blocks().len())
}
