//! Client scenarios, for any server that follows the script language.

use std::{path::PathBuf, time::Duration};

use anyhow::{bail, ensure, Context, Result};
use argh::FromArgs;
use nnrp_core::{MessageType, RuntimeRole, SESSION_ERROR_RESUME_REJECTED};
use nnrp_runtime::{NnrpRuntimeEventMetadata as Metadata, *};
use tokio::time::{sleep, timeout};

use crate::{
    caller::{check_echo, pattern, Caller},
    carrier, report,
    samples::{self, Sample},
    server::DROP_PEER_CANCELLED,
};

const TIME_LIMIT: Duration = Duration::from_secs(90);

/// Run one scenario against a server, and fail with the cause if it misbehaves.
#[derive(FromArgs)]
#[argh(subcommand, name = "client")]
pub struct Args {
    /// the server's locator
    #[argh(positional)]
    locator: String,
    /// stream, cancel, late, echo BYTES, sessions, resume, controls, submit TEXT or call TEXT...
    #[argh(positional)]
    scenario: Vec<String>,
    /// the DER certificate to trust; with tcp:// it turns TLS on
    #[argh(option)]
    cert: Option<PathBuf>,
}

impl Args {
    async fn connect(&self) -> Result<NnrpClient> {
        let config = NnrpClientConfig { allow_resume: true, ..Default::default() };
        carrier::connect(&self.locator, self.cert.as_deref(), config).await
    }
}

pub async fn run(args: Args) -> Result<()> {
    report::enable();
    let outcome = timeout(TIME_LIMIT, play(&args)).await;
    let outcome = outcome.with_context(|| format!("no end after {TIME_LIMIT:?}"));
    outcome.and_then(|played| played).with_context(|| format!("scenario {:?}", args.scenario))
}

async fn play(args: &Args) -> Result<()> {
    let client = args.connect().await?;
    let mut caller = Caller::new(client.open_session().await.context("open")?)?;
    match args.scenario.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["stream"] => stream(&mut caller).await?,
        ["cancel"] => cancel(&mut caller).await?,
        ["late"] => late(&mut caller).await?,
        ["echo", size] => echo(&mut caller, size.parse()?).await?,
        ["sessions"] => sessions(&client).await?,
        ["resume"] => return resume(args, client, caller).await,
        ["controls"] => controls(&mut caller).await?,
        ["submit", text] => submit(&mut caller, text).await?,
        ["call", ref texts @ ..] => call(&mut caller, texts).await?,
        _ => bail!("no such scenario: see --help"),
    }
    caller.wire.close().await.context("close")
}

async fn stream(caller: &mut Caller) -> Result<()> {
    let id = caller.submit("stream 300 16").await?;
    caller.expect_stream(id, 300, 16).await
}

/// The next event, past any drop of an operation before `id`: a server may answer a cancel or not.
async fn event_past_drops(caller: &mut Caller, id: u32) -> Result<NnrpRuntimeEvent> {
    loop {
        let event = caller.event().await?;
        if event.header.frame_id == id {
            return Ok(event);
        }
        let message = event.header.message_type;
        let dropped = matches!(message, MessageType::ResultDrop | MessageType::ResultDropReason);
        ensure!(dropped, "want an event of operation {id}, got {message:?} {:?}", event.metadata);
    }
}

async fn echo(caller: &mut Caller, size: usize) -> Result<()> {
    let body = pattern(size);
    let id = caller.submit(body.clone()).await?;
    check_echo(&event_past_drops(caller, id).await?, &body)
}

/// Submits `hold` or `late`, and waits for the partial that shows it has started.
async fn hold(caller: &mut Caller, command: &str) -> Result<u32> {
    let id = caller.submit(command).await?;
    let metadata = event_past_drops(caller, id).await?.metadata;
    ensure!(matches!(metadata, Metadata::PartialResult(_)), "want a partial, got {metadata:?}");
    Ok(id)
}

async fn cancel(caller: &mut Caller) -> Result<()> {
    let id = hold(caller, "hold").await?;
    caller.wire.cancel_operation(id.into(), 1).await?;
    let id = hold(caller, "hold").await?;
    caller.wire.abort_operation(id.into(), 1).await?;
    let id = hold(caller, "hold").await?;
    caller.wire.cancel_frame(id).await?;
    echo(caller, 64).await
}

async fn late(caller: &mut Caller) -> Result<()> {
    let id = hold(caller, "late").await?;
    caller.wire.cancel_operation(id.into(), 1).await?;
    match caller.event().await?.metadata {
        Metadata::ResultDropReason(drop) if drop.drop_reason_code == DROP_PEER_CANCELLED => Ok(()),
        other => bail!("want drop reason {DROP_PEER_CANCELLED} after the cancel, got {other:?}"),
    }
}

/// Streams on three more sessions at once, and closes each while the later ones are in use.
async fn sessions(client: &NnrpClient) -> Result<()> {
    let mut running = Vec::new();
    for size in 1..=3 {
        running.push((Caller::new(client.open_session().await?)?, size));
    }
    for (caller, size) in &mut running {
        caller.submit(format!("stream 50 {size}")).await?;
    }
    for (mut caller, size) in running {
        caller.expect_stream(1, 50, size).await?;
        echo(&mut caller, size).await?;
        caller.wire.close().await?;
    }
    Ok(())
}

async fn resume(args: &Args, client: NnrpClient, mut caller: Caller) -> Result<()> {
    echo(&mut caller, 64).await?;
    let ticket = caller.wire.recovery_ticket().context("the server gave no resume token")?;
    drop((client, caller));

    let client = args.connect().await?;
    let mut attempts = 0;
    let wire =
        loop {
            attempts += 1;
            match client.resume_session(ticket.clone()).await {
                // The server refuses until it has noticed that the old connection is gone.
                Err(RuntimeError::SessionRejected {
                    code: SESSION_ERROR_RESUME_REJECTED, ..
                }) if attempts < 500 => sleep(Duration::from_millis(20)).await,
                resumed => break resumed.context("resume")?,
            }
        };
    let (old, new) = (ticket.session_id(), wire.session_id());
    ensure!(old == new, "session {old} came back as {new}");
    let renewed = wire.recovery_ticket().context("the resumed session has no token")?;
    ensure!(renewed != ticket, "the server kept the used resume token");
    let mut caller = Caller::new(wire)?;
    echo(&mut caller, 64).await?;
    Ok(caller.wire.close().await?)
}

/// Sends one of every control, object and cache message, and prints each.
async fn controls(caller: &mut Caller) -> Result<()> {
    let role = RuntimeRole::Client;
    let mut id = hold(caller, "hold").await?;
    for sample in samples::harmless(caller.wire.session_id(), id.into(), role) {
        send(caller, id, sample).await?;
    }
    send(caller, id, samples::ending(MessageType::Cancel, id.into(), role)).await?;
    for message in [MessageType::Abort, MessageType::Supersede] {
        id = hold(caller, "hold").await?;
        send(caller, id, samples::ending(message, id.into(), role)).await?;
    }
    echo(caller, 64).await
}

async fn send(caller: &mut Caller, frame_id: u32, sample: Sample) -> Result<()> {
    report::sent(caller.wire.session_id(), &sample);
    let Sample { message, metadata, tail } = sample;
    let header = nnrp_core::CommonHeader::new(message, 0, 0).into();
    let event = NnrpRuntimeEvent { header, metadata, tail: NnrpRuntimeEventTail::Body(tail) };
    let sent = caller.wire.send_runtime_frame(message, frame_id, &event.into_payload()?).await;
    sent.with_context(|| format!("send {message:?}"))
}

/// Prints every event up to the end of the operation.
async fn submit(caller: &mut Caller, text: &str) -> Result<()> {
    caller.submit(text).await?;
    loop {
        let event = match caller.wire.await_event().await? {
            NnrpClientRoleEvent::Runtime(event) => event,
            NnrpClientRoleEvent::Lifecycle(event) => {
                report::lifecycle(caller.wire.session_id(), &event);
                return Ok(());
            }
        };
        report::received(&event);
        use MessageType::{ResultDrop, ResultDropReason, ResultPush};
        if matches!(event.header.message_type, ResultPush | ResultDrop | ResultDropReason) {
            return Ok(());
        }
    }
}

/// Makes one request after another, prints each result's body, and fails on any other end.
async fn call(caller: &mut Caller, texts: &[&str]) -> Result<()> {
    for text in texts {
        let id = caller.submit(*text).await?;
        let body = loop {
            let event = match caller.wire.await_event().await? {
                NnrpClientRoleEvent::Runtime(event) if event.header.frame_id == id => event,
                NnrpClientRoleEvent::Runtime(_) => continue,
                NnrpClientRoleEvent::Lifecycle(event) => bail!("no result: {event:?}"),
            };
            match (event.header.message_type, event.tail) {
                (MessageType::ResultPush, NnrpRuntimeEventTail::Body(body)) => break body,
                (MessageType::ResultDrop | MessageType::ResultDropReason, _) => {
                    bail!("no result: {:?}", event.metadata)
                }
                _ => {}
            }
        };
        println!("{}", body.escape_ascii());
    }
    Ok(())
}
