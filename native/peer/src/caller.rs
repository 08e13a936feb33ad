//! A client session that submits raw bodies and checks what comes back.

use anyhow::{bail, ensure, Result};
use nnrp_core::FrameSubmitMetadata;
use nnrp_runtime::{NnrpRuntimeEventMetadata as Metadata, NnrpRuntimeEventTail as Tail, *};

pub struct Caller {
    pub wire: NnrpClientSession,
    metadata: FrameSubmitMetadata,
}

/// What the token builder says of one chunk. Operation 1 stands in until a real id is set.
pub fn token_metadata() -> Result<FrameSubmitMetadata> {
    let identity = NnrpSubmitIdentity { operation_id: 1, frame_id: 1, header: Default::default() };
    let chunks = vec![NnrpTokenChunk::partial("x")];
    let input = NnrpTokenSubmitInput { identity, policy: Default::default(), chunks };
    Ok(NnrpSubmitRequest::token(input)?.metadata)
}

/// Bytes that are no command, and whose period hides no misplaced power-of-two chunk.
pub fn pattern(size: usize) -> Vec<u8> {
    (0..size).map(|i| (i % 251) as u8).collect()
}

impl Caller {
    pub fn new(wire: NnrpClientSession) -> Result<Self> {
        Ok(Self { wire, metadata: FrameSubmitMetadata { operation_id: 0, ..token_metadata()? } })
    }

    /// Returns the operation's id, which is also its frame's: both count from 1.
    pub async fn submit(&mut self, body: impl Into<Vec<u8>>) -> Result<u32> {
        self.metadata.operation_id += 1;
        Ok(self.wire.submit_encoded(self.metadata, body.into()).await?)
    }

    /// The next event that came over the wire.
    pub async fn event(&mut self) -> Result<NnrpRuntimeEvent> {
        loop {
            if let NnrpClientRoleEvent::Runtime(event) = self.wire.await_event().await? {
                return Ok(event);
            }
        }
    }

    /// Expects the partials and the result of `stream COUNT SIZE`.
    pub async fn expect_stream(&mut self, id: u32, count: u64, size: usize) -> Result<()> {
        for sequence in 1..=count {
            let event = self.event().await?;
            let (Metadata::PartialResult(partial), Tail::Body(body)) =
                (&event.metadata, &event.tail)
            else {
                bail!("want partial {sequence} of {count}, got {:?}", event.metadata);
            };
            ensure!(
                event.header.frame_id == id,
                "want a partial of operation {id}, got {partial:?}"
            );
            ensure!(
                body.len() == size && body.iter().all(|byte| *byte == sequence as u8),
                "partial {sequence} is not {size} bytes of value {}",
                sequence as u8
            );
        }
        let event = self.event().await?;
        ensure!(
            event.header.frame_id == id && matches!(event.metadata, Metadata::ResultPush(_)),
            "want the result of operation {id}, got {:?}",
            event.metadata
        );
        Ok(())
    }
}

/// Checks that an event is a result that carries `sent`.
pub fn check_echo(event: &NnrpRuntimeEvent, sent: &[u8]) -> Result<()> {
    let (Metadata::ResultPush(_), Tail::Body(body)) = (&event.metadata, &event.tail) else {
        bail!("want a result, got {:?} {:?}", event.header.message_type, event.metadata);
    };
    ensure!(body == sent, "the {} bytes echoed differ from the {} sent", body.len(), sent.len());
    Ok(())
}
