//! Answers with nnrp-core's verdict on given bytes. Numbers are little-endian.
//!
//! It first describes the release in lines of text, up to an empty one:
//! `struct NAME SIZE FIELD...` and `message NAME CODE [rules] [tail]`.
//!
//! A question is a u8 subject, a u16 length and the bytes. The subject is a struct's place in the
//! description, PACKET, or one of those in bodies.rs. The answer is a u8 that is 1 for accepted,
//! a u16 length, and then each field as a u64, or the text of the refusal.

#[cfg(feature = "bodies")]
mod bodies;
mod rules;

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use nnrp_core::{CommonHeader, MessageType, NnrpError, COMMON_HEADER_LEN};
use nnrp_oracle::LAYOUTS;
use rules::{RULES, TAILS};

const PACKET: u8 = 0xff;

struct Packet<'a> {
    header: CommonHeader,
    metadata: &'a [u8],
    /// The metadata, then the body.
    payload: &'a [u8],
}

type Check = fn(&Packet) -> Result<(), NnrpError>;

fn main() -> io::Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
    let mut output = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    describe(&mut output)?;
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

        let (accepted, answer) = match judge(head[0], &bytes) {
            Ok(fields) => (1, fields.iter().flat_map(|(_, value)| value.to_le_bytes()).collect()),
            Err(error) => (0, error.to_string().into_bytes()),
        };
        output.write_all(&[accepted])?;
        output.write_all(&(answer.len() as u16).to_le_bytes())?;
        output.write_all(&answer)?;
    }
}

fn describe(output: &mut impl Write) -> io::Result<()> {
    for layout in LAYOUTS {
        let Err(NnrpError::SourceTooShort { expected, .. }) = (layout.parse)(&[]) else {
            return Err(io::Error::other(format!("{} does not say its size", layout.name)));
        };
        writeln!(output, "struct {} {expected} {}", layout.name, layout.fields.join(" "))?;
    }
    for message in (0..=u8::MAX).filter_map(|code| MessageType::try_from_u8(code).ok()) {
        let rules = find(RULES, message).map_or("", |_| "rules");
        let tail = find(TAILS, message).map_or("", |_| "tail");
        writeln!(output, "message {message:?} {} {rules} {tail}", message as u8)?;
    }
    writeln!(output)
}

fn find(table: &[(&[MessageType], Check)], message: MessageType) -> Option<Check> {
    table.iter().find(|(messages, _)| messages.contains(&message)).map(|(_, check)| *check)
}

fn judge(subject: u8, bytes: &[u8]) -> Result<Vec<(&'static str, u64)>, NnrpError> {
    #[cfg(feature = "bodies")]
    if let Some(verdict) = bodies::judge(subject, bytes) {
        return verdict.map(|length| vec![("length", length as u64)]);
    }
    if subject != PACKET {
        return (LAYOUTS[usize::from(subject)].parse)(bytes);
    }
    let (header, metadata, _) = CommonHeader::parse_packet(bytes)?;
    let packet = Packet { header, metadata, payload: &bytes[COMMON_HEADER_LEN..] };
    for check in [RULES, TAILS].iter().filter_map(|table| find(table, packet.header.message_type)) {
        check(&packet)?;
    }
    Ok(vec![])
}
