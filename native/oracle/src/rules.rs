//! Which of nnrp-core's checks apply to which message, beyond the parsing of its metadata.
//!
//! `make upstream` deletes from its copy each entry that another release cannot compile, so an
//! entry must stay on one line.

use nnrp_core::{MessageType::*, *};

use crate::{Check, Packet};

type Verdict = Result<(), NnrpError>;

#[rustfmt::skip]
pub const RULES: &[(&[MessageType], Check)] = &[
    (&[SessionOpen], |p| validate_session_recovery_request(&SessionOpenMetadata::parse(p.metadata)?)),
    (&[FlowUpdate], |p| FlowUpdateMetadata::parse(p.metadata)?.validate_routing(&p.header)),
    (&[Cancel, Abort], |p| validate_control_request_semantics(p.header.message_type, &ControlRequestMetadata::parse(p.metadata)?)),
    (&[PriorityUpdate, Deadline, ExpireAt], |p| validate_scheduling_semantics(p.header.message_type, &SchedulingMetadata::parse(p.metadata)?)),
    (&[Backpressure, CreditUpdate], |p| validate_pressure_semantics(p.header.message_type, &PressureMetadata::parse(p.metadata)?)),
    (&[Progress], |p| validate_progress_semantics(&ProgressMetadata::parse(p.metadata)?)),
    (&[PartialResult], |p| validate_partial_result_semantics(&PartialResultMetadata::parse(p.metadata)?)),
    (&[TraceContext], |p| validate_trace_context_semantics(&TraceContextMetadata::parse(p.metadata)?)),
    (&[ResultDropReason], |p| validate_result_drop_reason_semantics(&ResultDropReasonMetadata::parse(p.metadata)?)),
];

/// The checks of a message's length.
#[rustfmt::skip]
pub const TAILS: &[(&[MessageType], Check)] = &[
    (&[Close], |p| validate_close_header(&p.header)),
    (&[ResultDrop], |p| validate_result_drop_header(&p.header)),
    (&[FrameCancel, Ping, Pong], |p| validate_empty_control_header(&p.header, p.header.message_type)),
    (&[Cancel, Abort], |p| tail(p, ControlRequestMetadata::parse, ControlRequestMetadata::parse_with_diagnostics)),
    (&[Supersede], |p| tail(p, SupersedeMetadata::parse, SupersedeMetadata::parse_with_diagnostics)),
    (&[Progress], |p| tail(p, ProgressMetadata::parse, ProgressMetadata::parse_with_body)),
    (&[PartialResult], |p| tail(p, PartialResultMetadata::parse, PartialResultMetadata::parse_with_body)),
    (&[CapabilityNegotiation, DegradeProfile], |p| length_only(tail(p, CapabilityMetadata::parse, CapabilityMetadata::parse_with_body), CapabilityMetadata::parse(p.metadata))),
    (&[RouteHint, ExecutionHint], |p| tail(p, RouteHintMetadata::parse, RouteHintMetadata::parse_with_body)),
    (&[TraceContext], |p| tail(p, TraceContextMetadata::parse, TraceContextMetadata::parse_with_body)),
    (&[ResultDropReason], |p| tail(p, ResultDropReasonMetadata::parse, ResultDropReasonMetadata::parse_with_diagnostics)),
    (&[ErrorRecoverable], |p| tail(p, RecoverableErrorMetadata::parse, RecoverableErrorMetadata::parse_with_diagnostics)),
    (&[RetryAfter], |p| tail(p, RetryAfterMetadata::parse, RetryAfterMetadata::parse_with_diagnostics)),
    (&[ObjectDeclare], |p| tail(p, ObjectDescriptorMetadata::parse, ObjectDescriptorMetadata::parse_with_extension)),
    (&[ObjectRef], |p| tail(p, ObjectReferenceMetadata::parse, ObjectReferenceMetadata::parse_with_extension)),
    (&[ObjectRelease], |p| tail(p, ObjectReleaseMetadata::parse, ObjectReleaseMetadata::parse_with_diagnostics)),
    (&[ObjectPatch, ObjectDelta], |p| ObjectDeltaMetadata::parse(p.metadata).and_then(|m| two_parts(p, m.metadata_bytes, |a, b| object::object_delta_packet_bytes(&m, a, b)))),
    (&[CacheReference], |p| tail(p, CacheReferenceMetadata::parse, CacheReferenceMetadata::parse_with_extension)),
    (&[CacheMiss], |p| tail(p, CacheMissMetadata::parse, CacheMissMetadata::parse_with_diagnostics)),
];

/// A tail parser takes metadata and body as one slice, so short metadata is ruled out first.
fn tail<'a, T>(
    packet: &Packet<'a>,
    parse: fn(&[u8]) -> Result<T, NnrpError>,
    parse_with_tail: fn(&'a [u8]) -> Result<(T, &'a [u8]), NnrpError>,
) -> Verdict {
    parse(packet.metadata)?;
    parse_with_tail(packet.payload).map(drop)
}

/// Leaves out what a tail parser says of the tail's content, which the schema does not describe.
fn length_only<T>(with_tail: Verdict, without: Result<T, NnrpError>) -> Verdict {
    match with_tail {
        Err(NnrpError::DeclaredLengthMismatch { .. }) => with_tail,
        _ => without.map(drop),
    }
}

fn two_parts<T>(
    packet: &Packet,
    first_len: u32,
    check: impl Fn(&[u8], &[u8]) -> Result<T, NnrpError>,
) -> Verdict {
    let body = &packet.payload[packet.metadata.len()..];
    let (first, second) = body.split_at(body.len().min(first_len as usize));
    check(first, second).map(drop)
}
