//! Times the Rust client on one workload.

use std::{
    collections::HashMap,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{bail, ensure, Context, Result};
use argh::FromArgs;
use nnrp_runtime::NnrpClientConfig;
use serde_json::json;

use crate::{
    caller::{check_echo, pattern, Caller},
    carrier,
};

/// Time a workload against a server, and print the figures as JSON.
#[derive(FromArgs)]
#[argh(subcommand, name = "bench")]
pub struct Args {
    /// the server's locator
    #[argh(positional)]
    locator: String,
    /// unary, window, stream or large
    #[argh(positional)]
    workload: String,
    /// the DER certificate to trust; with tcp:// it turns TLS on
    #[argh(option)]
    cert: Option<PathBuf>,
    /// bytes per echo, or per partial (default 64; stream 16; large 4 MiB)
    #[argh(option)]
    size: Option<usize>,
    /// echoes in flight (default 1; window 64)
    #[argh(option)]
    in_flight: Option<u16>,
    /// partials per stream request
    #[argh(option, default = "1000")]
    partials: u64,
    /// how long to measure
    #[argh(option, default = "2000")]
    duration_ms: u64,
    /// how long to run before measuring
    #[argh(option, default = "500")]
    warmup_ms: u64,
    /// set TCP_NODELAY
    #[argh(switch)]
    nodelay: bool,
}

enum Workload {
    Echo { body: Vec<u8>, in_flight: usize },
    Stream { count: u64, size: usize },
}

impl Args {
    fn workload(&self) -> Result<Workload> {
        let (size, in_flight) = match self.workload.as_str() {
            "unary" => (64, 1),
            "window" => (64, 64),
            "large" => (4 << 20, 1),
            "stream" => {
                ensure!(self.in_flight.unwrap_or(1) == 1, "stream runs one request at a time");
                return Ok(Workload::Stream {
                    count: self.partials,
                    size: self.size.unwrap_or(16),
                });
            }
            other => bail!("unknown workload {other:?}: want unary, window, stream or large"),
        };
        let in_flight = self.in_flight.unwrap_or(in_flight).into();
        ensure!(in_flight > 0, "--in-flight must be at least 1");
        Ok(Workload::Echo { body: pattern(self.size.unwrap_or(size)), in_flight })
    }
}

pub async fn run(args: Args) -> Result<()> {
    let workload = args.workload()?;
    let (in_flight, frames_per_op) = match workload {
        Workload::Echo { in_flight, .. } => (in_flight as u16, 1),
        Workload::Stream { count, .. } => (1, count),
    };
    let config = NnrpClientConfig { max_in_flight_operations: in_flight, ..Default::default() };
    let client = carrier::connect(&args.locator, args.cert.as_deref(), config).await?;
    if args.nodelay {
        carrier::set_nodelay();
    }
    let mut caller = Caller::new(client.open_session().await?)?;

    workload.drive(&mut caller, args.warmup_ms).await?;
    let start = Instant::now();
    let mut latencies = workload.drive(&mut caller, args.duration_ms).await?;
    let seconds = start.elapsed().as_secs_f64();
    caller.wire.close().await?;

    latencies.sort_unstable();
    let micros = |percent: usize| latencies[latencies.len() * percent / 100].as_secs_f64() * 1e6;
    let ops = latencies.len() as u64;
    let figures = json!({
        "ops": ops,
        "frames": ops * frames_per_op,
        "seconds": seconds,
        "p50_us": micros(50),
        "p99_us": micros(99),
    });
    println!("{figures}");
    Ok(())
}

impl Workload {
    /// Returns the latency of each operation, of which there is at least one.
    async fn drive(&self, caller: &mut Caller, milliseconds: u64) -> Result<Vec<Duration>> {
        let end = Instant::now() + Duration::from_millis(milliseconds);
        match self {
            Self::Echo { body, in_flight } => echoes(caller, body, *in_flight, end).await,
            Self::Stream { count, size } => streams(caller, *count, *size, end).await,
        }
    }
}

async fn echoes(
    caller: &mut Caller,
    body: &[u8],
    in_flight: usize,
    end: Instant,
) -> Result<Vec<Duration>> {
    let mut latencies = Vec::new();
    let mut started = HashMap::new();
    let mut now = Instant::now();
    loop {
        while started.len() < in_flight && (now < end || latencies.is_empty()) {
            started.insert(caller.submit(body).await?, now);
        }
        if started.is_empty() {
            return Ok(latencies);
        }
        let event = caller.event().await?;
        check_echo(&event, body)?;
        now = Instant::now();
        latencies.push(now - started.remove(&event.header.frame_id).context("a stray result")?);
    }
}

async fn streams(
    caller: &mut Caller,
    count: u64,
    size: usize,
    end: Instant,
) -> Result<Vec<Duration>> {
    let command = format!("stream {count} {size}");
    let mut latencies = Vec::new();
    while latencies.is_empty() || Instant::now() < end {
        let start = Instant::now();
        let id = caller.submit(command.as_str()).await?;
        caller.expect_stream(id, count, size).await?;
        latencies.push(start.elapsed());
    }
    Ok(latencies)
}
