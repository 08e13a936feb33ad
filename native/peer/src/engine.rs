//! The serving workloads: a server whose one engine task makes every request's tokens, and its client.
//!
//! A request's body starts with three little-endian u32: its tokens, the microseconds between
//! steps, and the size of its result.

use std::{collections::HashMap, time::Duration};

use anyhow::{bail, ensure, Context, Result};
use nnrp_core::MessageType;
use nnrp_runtime::{NnrpRuntimeEventMetadata as Metadata, NnrpRuntimeEventTail as Tail, *};
use tokio::{
    sync::mpsc::{unbounded_channel, UnboundedReceiver, UnboundedSender},
    time::{sleep_until, Instant},
};

use crate::{
    caller::{check_echo, pattern, Caller},
    script::MAX_BODY_BYTES,
    server::{partial_metadata, result_metadata},
};

const TOKEN_BYTES: usize = 16;
const ORDER_BYTES: usize = 12;

/// What a request asks for.
#[derive(Clone, Copy)]
pub struct Order {
    pub tokens: u32,
    pub step_us: u32,
    pub result_size: u32,
}

impl Order {
    fn parse(body: &[u8]) -> Result<Order> {
        ensure!(body.len() >= ORDER_BYTES, "a request needs at least {ORDER_BYTES} bytes");
        let number =
            |at: usize| u32::from_le_bytes([body[at], body[at + 1], body[at + 2], body[at + 3]]);
        let order = Order { tokens: number(0), step_us: number(4), result_size: number(8) };
        ensure!(
            order.result_size as usize <= MAX_BODY_BYTES,
            "a result has at most {MAX_BODY_BYTES} bytes"
        );
        Ok(order)
    }

    pub fn request(self, size: usize) -> Result<Vec<u8>> {
        let mut body = pattern(size);
        let head = [self.tokens, self.step_us, self.result_size].map(u32::to_le_bytes).concat();
        body.get_mut(..ORDER_BYTES).context("--size must be at least 12")?.copy_from_slice(&head);
        Ok(body)
    }
}

/// A request inside the engine.
pub struct Job {
    operation_id: u64,
    order: Order,
    made: u32,
    /// Gets each token's number, and then None. The runtime sends only through the whole session,
    /// so there is one task and one channel for a session, rather than for each request.
    output: UnboundedSender<(u64, Option<u32>)>,
}

pub fn start() -> UnboundedSender<Job> {
    let (jobs, arrivals) = unbounded_channel();
    tokio::spawn(run(arrivals));
    jobs
}

async fn run(mut arrivals: UnboundedReceiver<Job>) {
    let mut running: Vec<Job> = vec![];
    let mut due = Instant::now();
    loop {
        if running.is_empty() {
            let Some(job) = arrivals.recv().await else { return };
            running.push(job);
            due = Instant::now();
        }
        match running[0].order.step_us {
            0 => tokio::task::yield_now().await,
            step => {
                due += Duration::from_micros(step.into());
                sleep_until(due).await;
            }
        }
        running.extend(std::iter::from_fn(|| arrivals.try_recv().ok()));
        running.retain_mut(Job::step);
    }
}

impl Job {
    /// Makes the next token, and tells whether the job goes on.
    fn step(&mut self) -> bool {
        if self.made < self.order.tokens {
            self.made += 1;
            if self.output.send((self.operation_id, Some(self.made))).is_err() {
                return false;
            }
        }
        let done = self.made == self.order.tokens;
        if done {
            let _ = self.output.send((self.operation_id, None)); // the session may be gone
        }
        !done
    }
}

pub async fn serve(mut wire: NnrpServerSession, engine: UnboundedSender<Job>) -> Result<()> {
    let (output, mut made) = unbounded_channel();
    let mut operations = HashMap::new();
    let (mut ready, mut result) = (vec![], vec![]);
    loop {
        tokio::select! {
            biased;
            _ = made.recv_many(&mut ready, 1024) => {}
            event = wire.await_event() => match event? {
                NnrpServerEvent::Submit(operation) => {
                    let (operation_id, order) = (operation.operation_id, Order::parse(operation.body())?);
                    engine.send(Job { operation_id, order, made: 0, output: output.clone() })?;
                    operations.insert(operation_id, (operation, order.result_size as usize));
                }
                NnrpServerEvent::Lifecycle(event) => drop(operations.remove(&event.operation_id)),
                NnrpServerEvent::Runtime(event) if event.header.message_type == MessageType::SessionClose => {
                    return Ok(wire.close_in_place().await?);
                }
                NnrpServerEvent::Runtime(_) => {}
            }
        }
        for (id, token) in ready.drain(..) {
            let Some((operation, size)) = operations.get(&id) else { continue };
            if let Some(number) = token {
                let metadata = partial_metadata(id, number.into(), TOKEN_BYTES);
                operation
                    .send_partial_result(&mut wire, metadata, vec![number as u8; TOKEN_BYTES])
                    .await?;
                continue;
            }
            if result.len() != *size {
                result = pattern(*size);
            }
            let metadata = result_metadata(operation, &wire);
            operation.send_result(&mut wire, metadata, result.clone()).await?;
            operations.remove(&id);
        }
    }
}

/// Keeps requests in flight until the end, checks every token and result, and returns each request's latency.
pub async fn call(
    caller: &mut Caller,
    request: &[u8],
    in_flight: usize,
    end: std::time::Instant,
) -> Result<Vec<Duration>> {
    let order = Order::parse(request)?;
    let result = pattern(order.result_size as usize);
    let (mut latencies, mut running) = (vec![], HashMap::new());
    let mut now = std::time::Instant::now();
    loop {
        while running.len() < in_flight && (now < end || latencies.is_empty()) {
            running.insert(caller.submit(request).await?, (now, 0));
        }
        if running.is_empty() {
            return Ok(latencies);
        }
        let event = caller.event().await?;
        let Some((start, tokens)) = running.get_mut(&event.header.frame_id) else {
            bail!("a stray {:?}", event.header.message_type);
        };
        if let (Metadata::PartialResult(_), Tail::Body(token)) = (&event.metadata, &event.tail) {
            *tokens += 1u32;
            ensure!(*token == [*tokens as u8; TOKEN_BYTES], "token {tokens} is wrong");
            continue;
        }
        check_echo(&event, &result)?;
        ensure!(*tokens == order.tokens, "{tokens} tokens came, not {}", order.tokens);
        now = std::time::Instant::now();
        latencies.push(now - *start);
        running.remove(&event.header.frame_id);
    }
}
