//! Times the encoding and parsing of whole packets.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use anyhow::Result;
use argh::FromArgs;
use nnrp_core::*;
use nnrp_runtime::RuntimePacket;
use serde_json::{json, Value};

use crate::{caller, server::partial_metadata};

/// Time the packet codecs, and print nanoseconds per packet as JSON.
#[derive(FromArgs)]
#[argh(subcommand, name = "codec")]
pub struct Args {
    /// body bytes of the PARTIAL_RESULT
    #[argh(option, default = "16")]
    partial_size: usize,
    /// body bytes of the FRAME_SUBMIT
    #[argh(option, default = "64")]
    submit_size: usize,
    /// how long to time each figure
    #[argh(option, default = "200")]
    duration_ms: u64,
}

pub fn run(args: Args) -> Result<()> {
    let time = Duration::from_millis(args.duration_ms);
    let partial = partial_metadata(1, 1, args.partial_size);
    let submit = caller::token_metadata()?;
    let figures = json!({
        "partial_result": measure(
            MessageType::PartialResult,
            args.partial_size,
            time,
            || {
                let partial = black_box(&partial);
                validate_partial_result_semantics(partial)?;
                partial.to_bytes()
            },
            |bytes| {
                let partial = PartialResultMetadata::parse(bytes)?;
                validate_partial_result_semantics(&partial).map(|()| partial)
            },
        )?,
        "frame_submit": measure(
            MessageType::FrameSubmit,
            args.submit_size,
            time,
            || black_box(&submit).to_bytes(),
            FrameSubmitMetadata::parse,
        )?,
    });
    println!("{figures}");
    Ok(())
}

/// Times two paths: the runtime's, which owns its buffers, and the leanest that nnrp-core allows.
fn measure<T, const N: usize>(
    message: MessageType,
    size: usize,
    time: Duration,
    encode: impl Fn() -> Result<[u8; N], NnrpError>,
    parse: impl Fn(&[u8]) -> Result<T, NnrpError>,
) -> Result<Value> {
    let body = caller::pattern(size);
    let header = || {
        let mut header = CommonHeader::new(message, N as u32, size as u32);
        (header.session_id, header.frame_id) = black_box((1, 1));
        header
    };
    let mut packet = Vec::new();
    let core_encode = nanoseconds(time, || {
        packet.clear();
        packet.extend_from_slice(&header().to_bytes()?);
        packet.extend_from_slice(&encode()?);
        packet.extend_from_slice(black_box(&body));
        Ok(black_box(&packet).len())
    })?;
    let core_parse = nanoseconds(time, || {
        let (header, metadata, body) = CommonHeader::parse_packet(black_box(&packet))?;
        Ok((header, parse(metadata)?, body))
    })?;
    let runtime_encode = nanoseconds(time, || {
        RuntimePacket::new(header(), encode()?.to_vec(), black_box(&body).clone())?.to_bytes()
    })?;
    let runtime_parse = nanoseconds(time, || {
        let (header, metadata, body) = CommonHeader::parse_packet(black_box(&packet))?;
        let owned = RuntimePacket::from_parts(header, metadata.to_vec(), body.to_vec())?;
        Ok((parse(&owned.metadata)?, owned))
    })?;
    Ok(json!({
        "core_encode_ns": core_encode,
        "core_parse_ns": core_parse,
        "runtime_encode_ns": runtime_encode,
        "runtime_parse_ns": runtime_parse,
    }))
}

fn nanoseconds<T>(time: Duration, mut step: impl FnMut() -> Result<T, NnrpError>) -> Result<f64> {
    const BATCH: u64 = 10_000;
    let (start, mut steps) = (Instant::now(), 0);
    while steps == 0 || start.elapsed() < time {
        for _ in 0..BATCH {
            black_box(step()?);
        }
        steps += BATCH;
    }
    Ok(start.elapsed().as_nanos() as f64 / steps as f64)
}
