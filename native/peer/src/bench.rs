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
use tokio::task::JoinSet;

use crate::{
    caller::{check_echo, pattern, Caller},
    carrier,
    engine::{self, Order},
};

/// Time a workload against a server, and print the figures as JSON.
#[derive(FromArgs)]
#[argh(subcommand, name = "bench")]
pub struct Args {
    /// the server's locator
    #[argh(positional)]
    locator: String,
    /// unary, window, stream, large or engine
    #[argh(positional)]
    workload: String,
    /// the DER certificate to trust; with tcp:// it turns TLS on
    #[argh(option)]
    cert: Option<PathBuf>,
    /// bytes per request, or per partial (default 64; stream 16; large 4 MiB)
    #[argh(option)]
    size: Option<usize>,
    /// requests in flight on each connection (default 1; window 64)
    #[argh(option)]
    in_flight: Option<u16>,
    /// partials per stream or engine request
    #[argh(option, default = "1000")]
    partials: u64,
    /// connections, each with one session
    #[argh(option, default = "1")]
    connections: usize,
    /// microseconds between the engine's steps (default 0, flat out)
    #[argh(option, default = "0")]
    step_us: u32,
    /// bytes per result of the engine
    #[argh(option, default = "64")]
    result_size: u32,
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

#[derive(Clone)]
enum Workload {
    Echo { body: Vec<u8>, in_flight: usize },
    Stream { count: u64, size: usize },
    Engine { request: Vec<u8>, in_flight: usize },
}

impl Args {
    fn workload(&self) -> Result<Workload> {
        let (size, in_flight) = match self.workload.as_str() {
            "unary" | "engine" => (64, 1),
            "window" => (64, 64),
            "large" => (4 << 20, 1),
            "stream" => {
                ensure!(self.in_flight.unwrap_or(1) == 1, "stream runs one request at a time");
                return Ok(Workload::Stream {
                    count: self.partials,
                    size: self.size.unwrap_or(16),
                });
            }
            other => {
                bail!("unknown workload {other:?}: want unary, window, stream, large or engine")
            }
        };
        let in_flight = self.in_flight.unwrap_or(in_flight).into();
        ensure!(in_flight > 0, "--in-flight must be at least 1");
        let size = self.size.unwrap_or(size);
        if self.workload != "engine" {
            return Ok(Workload::Echo { body: pattern(size), in_flight });
        }
        let order = Order {
            tokens: self.partials.try_into()?,
            step_us: self.step_us,
            result_size: self.result_size,
        };
        Ok(Workload::Engine { request: order.request(size)?, in_flight })
    }
}

pub async fn run(args: Args) -> Result<()> {
    let workload = args.workload()?;
    let (in_flight, frames_per_op) = match workload {
        Workload::Echo { in_flight, .. } => (in_flight as u16, 1),
        Workload::Stream { count, .. } => (1, count),
        Workload::Engine { in_flight, .. } => (in_flight as u16, args.partials.max(1)),
    };
    ensure!(args.connections > 0, "--connections must be at least 1");
    let mut callers = vec![];
    for _ in 0..args.connections {
        let config = NnrpClientConfig { max_in_flight_operations: in_flight, ..Default::default() };
        let client = carrier::connect(&args.locator, args.cert.as_deref(), config).await?;
        callers.push(Caller::new(client.open_session().await?)?);
    }
    if args.nodelay {
        carrier::set_nodelay();
    }

    workload.drive_all(&mut callers, args.warmup_ms).await?;
    let start = Instant::now();
    let mut latencies = workload.drive_all(&mut callers, args.duration_ms).await?;
    let seconds = start.elapsed().as_secs_f64();
    for caller in callers {
        caller.wire.close().await?;
    }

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
    /// Drives each caller in a task of its own.
    async fn drive_all(
        &self,
        callers: &mut Vec<Caller>,
        milliseconds: u64,
    ) -> Result<Vec<Duration>> {
        let end = Instant::now() + Duration::from_millis(milliseconds);
        let mut tasks = JoinSet::new();
        for (mut caller, workload) in callers.drain(..).zip(std::iter::repeat(self.clone())) {
            tasks.spawn(async move { (workload.drive(&mut caller, end).await, caller) });
        }
        let mut all = vec![];
        while let Some((latencies, caller)) = tasks.join_next().await.transpose()? {
            all.extend(latencies?);
            callers.push(caller);
        }
        Ok(all)
    }

    /// Returns the latency of each operation, of which there is at least one.
    async fn drive(&self, caller: &mut Caller, end: Instant) -> Result<Vec<Duration>> {
        match self {
            Self::Echo { body, in_flight } => echoes(caller, body, *in_flight, end).await,
            Self::Stream { count, size } => streams(caller, *count, *size, end).await,
            Self::Engine { request, in_flight } => {
                engine::call(caller, request, *in_flight, end).await
            }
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
