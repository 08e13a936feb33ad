//! Describes a release, and answers with nnrp-core's verdict on given bytes. Numbers are little-endian.
//!
//! It first prints two lines of JSON: the declarations, and a `Parser` of tests/differential for
//! each struct that nnrp-core parses.
//!
//! A question is a u8 subject, a u16 length and the bytes. The subject is a struct's place in the
//! second line, PACKET, or one of those in bodies.rs. The answer is a u8 outcome, a u16 length, and
//! then each field as a u64, or the text of the refusal.

#[cfg(feature = "bodies")]
mod bodies;
mod layouts;

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use nnrp_core::{CommonHeader, NnrpError, COMMON_HEADER_LEN};

use layouts::{check_bare, Layout, Packet, Verdict, DECLARATIONS, LAYOUTS};

/// The bytes are the place of the metadata's struct, or 0xff for none, and then a whole packet.
const PACKET: u8 = 0xff;

const REFUSED: u8 = 0;
const ACCEPTED: u8 = 1;
/// Refused for a bit that must always be zero, rather than for a value or a rule.
const RESERVED: u8 = 2;

fn main() -> io::Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let parsers: Vec<_> = LAYOUTS.iter().map(describe).collect();
    writeln!(output, "{DECLARATIONS}\n[{}]", parsers.join(","))?;
    let mut bytes = Vec::new();
    loop {
        if input.buffer().is_empty() {
            output.flush()?;
        }
        if input.fill_buf()?.is_empty() {
            return Ok(());
        }
        let mut head = [0; 3];
        input.read_exact(&mut head)?;
        bytes.resize(u16::from_le_bytes([head[1], head[2]]).into(), 0);
        input.read_exact(&mut bytes)?;

        let (outcome, answer) = match judge(head[0], &bytes) {
            Ok(values) => (ACCEPTED, values.iter().flat_map(|value| value.to_le_bytes()).collect()),
            Err(error) if is(&error, &["ReservedBitsSet", "NonZeroReservedField"]) => {
                (RESERVED, error.to_string().into_bytes())
            }
            Err(error) => (REFUSED, error.to_string().into_bytes()),
        };
        output.write_all(&[outcome])?;
        output.write_all(&(answer.len() as u16).to_le_bytes())?;
        output.write_all(&answer)?;
    }
}

/// Tells errors apart by name, since a pattern would not compile against a release that lacks one.
fn is(error: &NnrpError, variants: &[&str]) -> bool {
    let debug = format!("{error:?}");
    variants.iter().any(|variant| debug.starts_with(variant))
}

/// A parser tells its struct's size when it is given too little. A list has none, and gets 0.
fn describe(layout: &Layout) -> String {
    let size = match (layout.parse)(&[]) {
        Err(NnrpError::SourceTooShort { expected, .. }) => expected,
        _ => 0,
    };
    let (name, rules, tail) = (layout.name, !layout.rules.is_empty(), tail(layout).is_some());
    format!(r#"{{"name":"{name}","size":{size},"hasRules":{rules},"hasTail":{tail}}}"#)
}

fn tail(layout: &Layout) -> Option<fn(&Packet) -> Verdict> {
    match layout.name {
        // Its tail has two parts, and its parser knows only the first.
        #[cfg(has = "object_delta_packet_bytes")]
        "ObjectDeltaMetadata" => Some(|packet| {
            let metadata = nnrp_core::ObjectDeltaMetadata::parse(packet.metadata)?;
            let body = &packet.payload[packet.metadata.len()..];
            let (first, second) = body.split_at(body.len().min(metadata.metadata_bytes as usize));
            nnrp_core::object::object_delta_packet_bytes(&metadata, first, second).map(drop)
        }),
        _ => layout.tail,
    }
}

fn judge(subject: u8, bytes: &[u8]) -> Result<Vec<u64>, NnrpError> {
    #[cfg(feature = "bodies")]
    if let Some(verdict) = bodies::judge(subject, bytes) {
        return verdict.map(|length| vec![length as u64]);
    }
    if subject == PACKET {
        return check_packet(LAYOUTS.get(usize::from(bytes[0])), &bytes[1..]).map(|()| vec![]);
    }
    let fields = (LAYOUTS[usize::from(subject)].parse)(bytes)?;
    Ok(fields.into_iter().map(|(_, value)| value).collect())
}

fn check_packet(layout: Option<&Layout>, bytes: &[u8]) -> Verdict {
    let (header, metadata, _) = CommonHeader::parse_packet(bytes)?;
    let Some(layout) = layout else { return check_bare(&header) };
    let packet = Packet { header, metadata, payload: &bytes[COMMON_HEADER_LEN..] };
    // A tail's parser takes metadata and body as one slice, so short metadata is ruled out first.
    (layout.parse)(metadata)?;
    layout.rules.iter().try_for_each(|rule| rule(&packet))?;
    match tail(layout).map(|check| check(&packet)) {
        Some(Err(error)) if is(&error, &["DeclaredLengthMismatch"]) => Err(error),
        _ => Ok(()), // the schema describes a tail's length, and not its content
    }
}
