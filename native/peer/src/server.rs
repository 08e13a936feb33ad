//! A server that does what each request's body tells it to.

use std::{collections::HashMap, io, path::PathBuf, process, thread, time::Duration};

use anyhow::{bail, Context, Result};
use argh::FromArgs;
use nnrp_core::*;
use nnrp_runtime::{NnrpRuntimeEventMetadata as Metadata, *};
use tokio::time::{sleep, sleep_until, Instant};

use crate::{
    carrier::{self, SteadyListener},
    engine, report,
    samples::{self, Sample},
    script::{self, Command},
};

/// How many partials a stream sends before the session looks for a cancel.
const PARTIALS_PER_TURN: u64 = 256;
pub const DROP_PEER_CANCELLED: u16 = 3;

/// Serve until standard input closes. The first line printed is the bound locator.
#[derive(FromArgs)]
#[argh(subcommand, name = "serve")]
pub struct Args {
    /// where to listen: tcp://, quic://, ws:// or wss:// and HOST:PORT, or unix:///PATH
    #[argh(positional)]
    locator: String,
    /// the DER certificate; with tcp:// it turns TLS on
    #[argh(option)]
    cert: Option<PathBuf>,
    /// the certificate's PKCS#8 DER key
    #[argh(option)]
    key: Option<PathBuf>,
    /// operations in flight per session
    #[argh(option)]
    max_in_flight: Option<u16>,
    /// how long after its open a session can be resumed
    #[argh(option)]
    resume_window_ms: Option<u32>,
    /// print every decoded event as a JSON line
    #[argh(switch)]
    report: bool,
    /// put nothing between the runtime and its carrier, for benchmarks
    #[argh(switch)]
    lean: bool,
    /// serve the benchmark's engine workload in place of the script language
    #[argh(switch)]
    engine: bool,
    /// set TCP_NODELAY
    #[argh(switch)]
    nodelay: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let identity = match (&args.cert, &args.key) {
        (Some(cert), Some(key)) => Some((carrier::read(cert)?, carrier::read(key)?)),
        (None, None) => None,
        _ => bail!("--cert and --key go together"),
    };
    let bound = carrier::bind(&args.locator, identity).await;
    let (listener, locator) = bound.with_context(|| format!("listen on {}", args.locator))?;
    if args.nodelay {
        carrier::set_nodelay();
    }
    println!("{locator}");
    if args.report {
        report::enable();
    }
    thread::spawn(|| process::exit(io::copy(&mut io::stdin(), &mut io::sink()).is_err().into()));

    let defaults = NnrpServerConfig::default();
    let config = NnrpServerConfig {
        supported_profiles: vec![PROFILE_TENSOR, PROFILE_TOKEN],
        max_in_flight_operations: args.max_in_flight.unwrap_or(defaults.max_in_flight_operations),
        resume_window_ms: args.resume_window_ms.unwrap_or(defaults.resume_window_ms),
        ..defaults
    };
    let server = NnrpServer::from_listener(SteadyListener::new(listener, args.lean), config)?;
    let engine = args.engine.then(engine::start);
    loop {
        let wire = server.accept().await?;
        let Some(engine) = engine.clone() else {
            tokio::spawn(Session { wire, jobs: HashMap::new(), unblock_attempts: 0 }.serve());
            continue;
        };
        tokio::spawn(async move {
            let id = wire.session_id();
            if let Err(error) = engine::serve(wire, engine).await {
                report::failure("disconnected", id, &error);
            }
        });
    }
}

/// An operation that outlasts the handling of its submit.
struct Job {
    operation: NnrpServerOperation,
    command: Command,
    partials_sent: u64,
    /// None while the job only waits to be cancelled.
    due: Option<Instant>,
}

struct Session {
    wire: NnrpServerSession,
    jobs: HashMap<u64, Job>,
    unblock_attempts: usize,
}

type Sent = Result<(), RuntimeError>;

impl Session {
    async fn serve(mut self) {
        let id = self.wire.session_id();
        report::opened(id, self.wire.client_open());
        loop {
            let next = self.jobs.iter().filter_map(|(id, job)| Some((job.due?, *id))).min();
            let polled = tokio::select! {
                biased;
                polled = self.wire.await_event() => polled,
                operation_id = when_due(next) => {
                    let sent = self.advance(operation_id).await;
                    self.note(sent);
                    continue;
                }
            };
            match polled {
                Ok(NnrpServerEvent::Submit(operation)) => {
                    report::received(operation.submit());
                    let sent = self.start(operation).await;
                    self.note(sent);
                }
                Ok(NnrpServerEvent::Runtime(event)) => {
                    report::received(&event);
                    if event.header.message_type == MessageType::SessionClose {
                        let sent = self.wire.close_in_place().await;
                        return self.note(sent);
                    }
                }
                Ok(NnrpServerEvent::Lifecycle(event)) => {
                    report::lifecycle(id, &event);
                    self.ended(event.operation_id).await;
                }
                // Not closing the session leaves it open to resumption.
                Err(error @ RuntimeError::TransportClosed { .. }) => {
                    return report::failure("disconnected", id, &error);
                }
                Err(RuntimeError::UnexpectedMessage(text)) if text.contains("pump is blocked") => {
                    self.unblock().await;
                }
                Err(error) => report::failure("poll_failed", id, &error),
            }
        }
    }

    fn note(&self, sent: Sent) {
        if let Err(error) = sent {
            report::failure("send_refused", self.wire.session_id(), &error);
        }
    }

    /// Discards a packet that only its own receive call can take. The runtime does not say
    /// which kind it holds, so each blocked poll tries the next.
    async fn unblock(&mut self) {
        self.unblock_attempts += 1;
        match self.unblock_attempts % 6 {
            0 => drop(self.wire.receive_ping().await),
            1 => drop(self.wire.receive_pong().await),
            2 => drop(self.wire.receive_patch().await),
            3 => drop(self.wire.receive_migrate().await),
            4 => drop(self.wire.receive_cache_put().await),
            _ => drop(self.wire.receive_cache_ack().await),
        }
    }

    async fn start(&mut self, mut operation: NnrpServerOperation) -> Sent {
        let (id, role) = (operation.operation_id, RuntimeRole::Server);
        let command = script::command(operation.body());
        let due = match command {
            Command::Stream { .. } | Command::Words { .. } => Some(Instant::now()),
            Command::Hold | Command::Late => {
                self.partial(&operation, 1, b"held".into()).await?;
                None
            }
            Command::Echo => return self.result(&mut operation).await,
            Command::Drop(code) => return self.drop_reason(&operation, code).await,
            Command::End(message) => {
                return self.send(&operation, samples::ending(message, id, role)).await;
            }
            Command::Deaf(time) => {
                self.partial(&operation, 1, b"held".into()).await?;
                sleep(time).await;
                self.partial(&operation, 2, b"late".into()).await?;
                return self.result(&mut operation).await;
            }
            Command::Events => {
                for sample in samples::harmless(self.wire.session_id(), id, role) {
                    self.send(&operation, sample).await?;
                }
                self.send(&operation, samples::result_hint()).await?;
                return self.result(&mut operation).await;
            }
        };
        self.jobs.insert(id, Job { operation, command, partials_sent: 0, due });
        Ok(())
    }

    /// Sends a job's next partials, or its result once there are none left.
    async fn advance(&mut self, operation_id: u64) -> Sent {
        let mut job = self.jobs.remove(&operation_id).expect("a due job is in the table");
        let sent = job.partials_sent;
        let mut wait = Duration::ZERO;
        match &job.command {
            Command::Stream { count, size } if sent < *count => {
                job.partials_sent = (sent + PARTIALS_PER_TURN).min(*count);
                for sequence in sent + 1..=job.partials_sent {
                    let body = script::stream_partial(sequence, *size);
                    self.partial(&job.operation, sequence, body).await?;
                }
            }
            Command::Words { pause, words } if sent < words.len() as u64 => {
                let word = words[sent as usize].clone();
                self.partial(&job.operation, sent + 1, word.into()).await?;
                job.partials_sent += 1;
                wait = *pause;
            }
            _ => return self.result(&mut job.operation).await,
        }
        job.due = Some(Instant::now() + wait);
        self.jobs.insert(operation_id, job);
        Ok(())
    }

    async fn ended(&mut self, operation_id: u64) {
        let Some(Job { mut operation, command: Command::Late, .. }) =
            self.jobs.remove(&operation_id)
        else {
            return;
        };
        let attempts = [
            self.partial(&operation, 2, b"late".into()).await,
            self.result(&mut operation).await,
            self.drop_reason(&operation, DROP_PEER_CANCELLED).await,
        ];
        attempts.into_iter().for_each(|sent| self.note(sent));
    }

    async fn partial(
        &mut self,
        operation: &NnrpServerOperation,
        sequence: u64,
        body: Vec<u8>,
    ) -> Sent {
        let metadata = partial_metadata(operation.operation_id, sequence, body.len());
        operation.send_partial_result(&mut self.wire, metadata, body).await
    }

    /// Echoes the request's body.
    async fn result(&mut self, operation: &mut NnrpServerOperation) -> Sent {
        let metadata = result_metadata(operation, &self.wire);
        let NnrpRuntimeEventTail::Body(body) = &mut operation.submit.tail else {
            unreachable!("a submit's tail is a body")
        };
        let body = std::mem::take(body);
        operation.send_result(&mut self.wire, metadata, body).await
    }

    async fn drop_reason(&mut self, operation: &NnrpServerOperation, code: u16) -> Sent {
        let diagnostic = b"dropped".to_vec();
        let metadata = ResultDropReasonMetadata {
            operation_id: operation.operation_id,
            result_sequence: 0,
            drop_reason_code: code,
            source_role: RuntimeRole::Server as u8,
            flags: 0,
            diagnostic_bytes: diagnostic.len() as u32,
        };
        operation.send_result_drop(&mut self.wire, metadata, diagnostic).await
    }

    async fn send(&mut self, operation: &NnrpServerOperation, sample: Sample) -> Sent {
        report::sent(self.wire.session_id(), &sample);
        let Sample { message, metadata, tail } = sample;
        let wire = &mut self.wire;
        match metadata {
            Metadata::ControlRequest(m) => wire.send_control_request(message, m, tail).await,
            Metadata::Scheduling(m) => wire.send_scheduling_update(message, m).await,
            Metadata::Supersede(m) => wire.supersede_operation(m, tail).await,
            Metadata::Budget(m) => wire.update_budget(m).await,
            Metadata::Progress(m) => operation.send_progress(wire, m, tail).await,
            Metadata::PartialResult(m) => operation.send_partial_result(wire, m, tail).await,
            Metadata::Pressure(m) if message == MessageType::Backpressure => {
                wire.send_backpressure(m).await
            }
            Metadata::Pressure(m) => wire.send_credit_update(m).await,
            Metadata::Capability(m) => wire.send_capability(message, m, tail).await,
            Metadata::RouteHint(m) => wire.send_route_hint(message, m, tail).await,
            Metadata::TraceContext(m) => wire.send_trace_context(operation.frame_id, m, tail).await,
            Metadata::RecoverableError(m) => wire.send_recoverable_error(m, tail).await,
            Metadata::RetryAfter(m) => wire.send_retry_after(m, tail).await,
            Metadata::FlowUpdate(m) => wire.send_flow_update(m).await,
            Metadata::ResultHint(m) => wire.send_result_hint(m).await,
            Metadata::ObjectDescriptor(m) => wire.send_object_declare(m, tail).await,
            Metadata::ObjectReference(m) => wire.send_object_ref(m, tail).await,
            Metadata::ObjectRelease(m) => wire.send_object_release(m, tail).await,
            Metadata::ObjectDelta(m) => wire.send_object_delta(message, m, tail).await,
            Metadata::CacheReference(m) => wire.send_cache_reference(m, tail).await,
            Metadata::CacheMiss(m) => wire.send_cache_miss(m, tail).await,
            Metadata::CacheInvalidate(m) => wire.send_cache_invalidate(m).await,
            _ => unreachable!("no sample is a {message:?}"),
        }
    }
}

/// Describes the same payload as the request did.
pub fn result_metadata(
    operation: &NnrpServerOperation,
    wire: &NnrpServerSession,
) -> ResultPushMetadata {
    let submit = operation.metadata();
    ResultPushMetadata {
        status_code: 0,
        result_flags: 0,
        section_count: submit.section_count,
        tile_count: submit.tile_count,
        active_profile_id: wire.client_open().profile_id,
        inference_ms: 0,
        queue_ms: 0,
        server_total_ms: 0,
        tile_base_id: submit.tile_base_id,
        tile_index_bytes: submit.tile_index_bytes,
        result_class: ResultClass::Complete,
        applied_budget_policy: 0,
        reused_frame_id: 0,
        covered_tile_count: submit.tile_count,
        dropped_tile_count: 0,
        payload_kind_bitmap: submit.payload_kind_bitmap,
        payload_frame_count: submit.payload_frame_count,
    }
}

pub fn partial_metadata(operation_id: u64, sequence: u64, size: usize) -> PartialResultMetadata {
    PartialResultMetadata {
        operation_id,
        result_sequence: sequence,
        object_id: 0,
        delta_sequence: 0,
        body_bytes: size as u32,
        flags: 0,
    }
}

async fn when_due(next: Option<(Instant, u64)>) -> u64 {
    let Some((due, operation_id)) = next else {
        return std::future::pending().await;
    };
    // Tokio rounds even a past deadline up to its next millisecond tick.
    if due > Instant::now() {
        sleep_until(due).await;
    }
    operation_id
}
