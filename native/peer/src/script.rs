//! The commands that a request's body gives the server.

use std::time::Duration;

use nnrp_core::{BodyRegionPrelude, MessageType, BODY_REGION_PRELUDE_LEN};

use crate::carrier::BARE_DROP;

/// A longer text is data, and is echoed without being looked at.
const MAX_COMMAND_BYTES: usize = 64 * 1024;
/// Leaves room for the header and metadata in the runtime's 64 MiB packet.
pub const MAX_BODY_BYTES: usize = 63 << 20;

pub enum Command {
    Echo,
    Stream { count: u64, size: usize },
    Words { pause: Duration, words: Vec<String> },
    Hold,
    Late,
    Deaf(Duration),
    Drop(u16),
    End(MessageType),
    Events,
}

pub fn command(body: &[u8]) -> Command {
    parse(typed_payload(body).unwrap_or(body)).unwrap_or(Command::Echo)
}

/// The body of partial number `sequence` of a `stream` command.
pub fn stream_partial(sequence: u64, size: usize) -> Vec<u8> {
    vec![sequence as u8; size]
}

/// The payload bytes of a body made by the token or the typed-payload builder.
fn typed_payload(body: &[u8]) -> Option<&[u8]> {
    let prelude = BodyRegionPrelude::parse(body).ok()?;
    let start = BODY_REGION_PRELUDE_LEN + prelude.typed_payload_descriptor_bytes as usize;
    let payload = body.get(start..)?;
    (payload.len() == prelude.typed_payload_frame_bytes as usize).then_some(payload)
}

fn parse(text: &[u8]) -> Option<Command> {
    if text.len() > MAX_COMMAND_BYTES || !text.first()?.is_ascii_lowercase() {
        return None;
    }
    let words: Vec<_> = std::str::from_utf8(text).ok()?.split_whitespace().collect();
    Some(match words[..] {
        ["stream", count, size] => Command::Stream {
            count: count.parse().ok()?,
            size: size.parse().ok().filter(|size| (1..=MAX_BODY_BYTES).contains(size))?,
        },
        ["words", ref words @ ..] => {
            let pause = words.first().and_then(|word| milliseconds(word));
            let words = words.iter().skip(pause.iter().len()).map(|word| word.to_string());
            Command::Words { pause: pause.unwrap_or_default(), words: words.collect() }
        }
        ["hold"] => Command::Hold,
        ["late"] => Command::Late,
        ["deaf", time] => Command::Deaf(milliseconds(time)?),
        ["drop"] => Command::Drop(BARE_DROP),
        ["drop", code] => Command::Drop(code.parse().ok()?),
        ["cancel"] => Command::End(MessageType::Cancel),
        ["abort"] => Command::End(MessageType::Abort),
        ["supersede"] => Command::End(MessageType::Supersede),
        ["events"] => Command::Events,
        _ => return None,
    })
}

fn milliseconds(word: &str) -> Option<Duration> {
    let count: u32 = word.strip_suffix("ms")?.parse().ok()?;
    Some(Duration::from_millis(count.into()))
}
