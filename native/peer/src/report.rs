//! Prints what the runtime decoded, one JSON object a line.

use std::{
    fmt::Display,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use nnrp_core::{MessageType, SessionOpenMetadata};
use nnrp_oracle::Fields;
use nnrp_runtime::{NnrpRuntimeEventMetadata as Metadata, NnrpRuntimeEventTail as Tail, *};
use serde_json::{json, Value};

use crate::samples::Sample;

static ENABLED: AtomicBool = AtomicBool::new(false);

pub fn enable() {
    ENABLED.store(true, Relaxed);
}

fn print(line: impl FnOnce() -> Value) {
    if ENABLED.load(Relaxed) {
        println!("{}", line());
    }
}

pub fn received(event: &NnrpRuntimeEvent) {
    print(|| {
        let header = &event.header;
        let mut line =
            message("received", header.message_type, &event.metadata, &tail(&event.tail));
        line["session_id"] = header.session_id.into();
        line["header"] = json!({
            "flags": header.flags.0,
            "session_id": header.session_id,
            "frame_id": header.frame_id,
            "view_id": header.view_id,
            "route_id": header.route_id,
            "trace_id": header.trace_id,
        });
        line
    });
}

pub fn sent(session_id: u32, sample: &Sample) {
    print(|| {
        let mut line = message("sent", sample.message, &sample.metadata, &sample.tail);
        line["session_id"] = session_id.into();
        line
    });
}

pub fn opened(session_id: u32, open: &SessionOpenMetadata) {
    print(|| json!({"kind": "opened", "session_id": session_id, "fields": object(open)}));
}

pub fn lifecycle(session_id: u32, event: &OperationLifecycleEvent) {
    print(|| {
        let fields = json!({"operation_id": event.operation_id, "state": event.state as u8});
        json!({"kind": "lifecycle", "session_id": session_id, "fields": fields})
    });
}

pub fn failure(kind: &str, session_id: u32, error: &dyn Display) {
    print(|| json!({"kind": kind, "session_id": session_id, "error": error.to_string()}));
}

fn message(kind: &str, message: MessageType, metadata: &Metadata, tail: &[u8]) -> Value {
    json!({
        "kind": kind,
        "message": format!("{message:?}"),
        "code": message as u8,
        "fields": fields(metadata),
        "tail": hex::encode(tail),
    })
}

fn tail(tail: &Tail) -> Vec<u8> {
    match tail {
        Tail::None => vec![],
        Tail::Body(bytes) | Tail::Diagnostic(bytes) => bytes.clone(),
        Tail::MetadataBodyAndDelta { metadata_body, delta } => [&metadata_body[..], delta].concat(),
    }
}

fn object(value: &dyn Fields) -> Value {
    value.fields().into_iter().collect()
}

fn fields(metadata: &Metadata) -> Value {
    macro_rules! of {
        ($($variant:ident)*) => {
            match metadata {
                Metadata::None => json!({}),
                $(Metadata::$variant(value) => object(value),)*
            }
        };
    }
    of! {
        FrameSubmit ResultPush ResultHint ControlRequest Scheduling Supersede Budget Progress
        PartialResult Pressure Capability RouteHint TraceContext ResultDropReason RecoverableError
        RetryAfter FlowUpdate ObjectDescriptor ObjectReference ObjectRelease ObjectDelta
        CacheReference CacheMiss CacheInvalidate SessionClose
    }
}
