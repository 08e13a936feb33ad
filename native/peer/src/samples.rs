//! One valid message of each kind, with values that differ wherever the rules allow.

use nnrp_core::*;
use nnrp_runtime::NnrpRuntimeEventMetadata as Metadata;

/// The year 2100, so that no sample expires.
const FAR_FUTURE_MS: u64 = 4_102_444_800_000;
const TAIL: &[u8] = b"sample tail";
const TAIL_BYTES: u32 = TAIL.len() as u32;

pub struct Sample {
    pub message: MessageType,
    pub metadata: Metadata,
    pub tail: Vec<u8>,
}

fn sample(message: MessageType, metadata: Metadata, tail: &[u8]) -> Sample {
    Sample { message, metadata, tail: tail.into() }
}

/// Every message that either role may send about a live operation without ending it.
pub fn harmless(session_id: u32, operation_id: u64, role: RuntimeRole) -> Vec<Sample> {
    let mut all = vec![ending(MessageType::Cancel, 0, role), ending(MessageType::Abort, 0, role)];
    all.extend(scheduling(operation_id));
    all.extend(output(operation_id));
    all.extend(hints(operation_id));
    all.extend(flow(session_id, role));
    all.extend(objects(session_id, operation_id, role));
    all.extend(cache());
    all
}

/// CANCEL, ABORT or SUPERSEDE. The first two end nothing when the operation is 0.
#[rustfmt::skip]
pub fn ending(message: MessageType, operation_id: u64, role: RuntimeRole) -> Sample {
    let metadata = match message {
        MessageType::Supersede => Metadata::Supersede(SupersedeMetadata {
            old_operation_id: operation_id, new_operation_id: operation_id.wrapping_add(1000),
            control_sequence: 101, drop_reason_code: 2, flags: 1, diagnostic_bytes: TAIL_BYTES,
        }),
        _ => Metadata::ControlRequest(ControlRequestMetadata {
            operation_id, control_sequence: 102, reason_code: 103, source_role: role as u8,
            flags: 3, diagnostic_bytes: TAIL_BYTES,
        }),
    };
    sample(message, metadata, TAIL)
}

/// The one event that only a server sends.
pub fn result_hint() -> Sample {
    let hint = ResultHintMetadata {
        applied_budget_policy: ResultHintBudgetPolicy::Partial,
        congestion_state: ResultHintCongestionState::Steady,
        reason: ResultHintReason::BudgetExceeded,
        retry_after_ms: 4,
    };
    sample(MessageType::ResultHint, Metadata::ResultHint(hint), &[])
}

#[rustfmt::skip]
fn scheduling(operation_id: u64) -> [Sample; 4] {
    let update = |message, control_sequence| sample(message, Metadata::Scheduling(SchedulingMetadata {
        operation_id, control_sequence, priority_class: 2, priority_delta: -7,
        deadline_unix_ms: FAR_FUTURE_MS + control_sequence, flags: 3,
    }), &[]);
    [
        update(MessageType::PriorityUpdate, 201),
        update(MessageType::Deadline, 202),
        update(MessageType::ExpireAt, 203),
        sample(MessageType::BudgetUpdate, Metadata::Budget(BudgetMetadata {
            operation_id, compute_budget_units: 204, memory_budget_bytes: 205,
            bandwidth_budget_bytes: 206, token_budget: 207, flags: 2,
        }), &[]),
    ]
}

#[rustfmt::skip]
fn output(operation_id: u64) -> [Sample; 2] {
    [
        sample(MessageType::Progress, Metadata::Progress(ProgressMetadata {
            operation_id, progress_sequence: 301, stage_code: 3, percent_x100: 302, object_id: 303,
            body_bytes: TAIL_BYTES,
        }), TAIL),
        sample(MessageType::PartialResult, Metadata::PartialResult(PartialResultMetadata {
            operation_id, result_sequence: 304, object_id: 305, delta_sequence: 306,
            body_bytes: TAIL_BYTES, flags: 2,
        }), TAIL),
    ]
}

#[rustfmt::skip]
fn hints(operation_id: u64) -> [Sample; 5] {
    let tokens = encode_capability_tokens(&[CONTROL_CAPABILITY_COSTS]).expect("a registered token");
    let capability = |message| sample(message, Metadata::Capability(CapabilityMetadata {
        profile_id: PROFILE_TOKEN, capability_count: 1, cost_model_id: 401, preference_rank: 402,
        limit_bytes: 403, limit_units: 404, body_bytes: tokens.len() as u32, flags: 3,
    }), &tokens);
    let route = |message| sample(message, Metadata::RouteHint(RouteHintMetadata {
        operation_id, route_id: 405, executor_class: 406, affinity_class: 407,
        deadline_unix_ms: FAR_FUTURE_MS, body_bytes: TAIL_BYTES, flags: 2,
    }), TAIL);
    [
        capability(MessageType::CapabilityNegotiation),
        capability(MessageType::DegradeProfile),
        route(MessageType::RouteHint),
        route(MessageType::ExecutionHint),
        sample(MessageType::TraceContext, Metadata::TraceContext(TraceContextMetadata {
            trace_id: 408, span_id: 409, parent_span_id: 410, stage_code: 4, flags: 1,
            body_bytes: TAIL_BYTES,
        }), TAIL),
    ]
}

/// Waits are a few milliseconds and credit comes last, so that the receiver is not left paused.
#[rustfmt::skip]
fn flow(session_id: u32, role: RuntimeRole) -> [Sample; 5] {
    let pressure = |message| sample(message, Metadata::Pressure(PressureMetadata {
        scope_id: session_id.into(), credit_window: 501, pressure_level: 1, pressure_reason: 502,
        retry_after_ms: 5, flags: 2,
    }), &[]);
    [
        sample(MessageType::ErrorRecoverable, Metadata::RecoverableError(RecoverableErrorMetadata {
            error_code: 503, error_scope: ErrorScope::Session, recovery_action: 504,
            source_role: role as u8, flags: 3, retry_after_ms: 6, related_session_id: session_id,
            related_frame_id: 505, related_view_id: 506, diagnostic_bytes: TAIL_BYTES,
        }), TAIL),
        sample(MessageType::RetryAfter, Metadata::RetryAfter(RetryAfterMetadata {
            scope_id: session_id.into(), control_sequence: 507, retry_after_ms: 7, jitter_ms: 4,
            reason_code: 508, source_role: role as u8, flags: 3, diagnostic_bytes: TAIL_BYTES,
        }), TAIL),
        pressure(MessageType::Backpressure),
        pressure(MessageType::CreditUpdate),
        sample(MessageType::FlowUpdate, Metadata::FlowUpdate(FlowUpdateMetadata {
            scope_kind: FlowScopeKind::Session, update_reason: FlowUpdateReason::Resume,
            backpressure_level: BackpressureLevel::Soft, connection_credit: 0, session_credit: 509,
            operation_credit: 0, operation_id: 0, retry_after_ms: 8, credit_epoch: 510, flow_flags: 3,
        }), &[]),
    ]
}

#[rustfmt::skip]
fn objects(session_id: u32, operation_id: u64, role: RuntimeRole) -> [Sample; 5] {
    let object_id = 601;
    let delta = |message| sample(message, Metadata::ObjectDelta(ObjectDeltaMetadata {
        object_id, delta_sequence: 602, region_offset: 603, region_bytes: 604, delta_bytes: 4,
        flags: 5, metadata_bytes: TAIL_BYTES - 4,
    }), TAIL);
    [
        sample(MessageType::ObjectDeclare, Metadata::ObjectDescriptor(ObjectDescriptorMetadata {
            object_id, object_kind: RuntimeObjectKind::OpaqueBytes, producer_role: role,
            consumer_role: RuntimeRole::Tool, session_id, byte_size: 6050, compute_cost_units: 606,
            memory_location_hint: MemoryLocationHint::SharedMemory,
            ownership_hint: OwnershipHint::Borrowed, lifetime_hint_ms: 607, metadata_bytes: TAIL_BYTES,
        }), TAIL),
        sample(MessageType::ObjectRef, Metadata::ObjectReference(ObjectReferenceMetadata {
            object_id, operation_id, object_version: 608, offset: 609, length: 610, flags: 6,
            metadata_bytes: TAIL_BYTES,
        }), TAIL),
        delta(MessageType::ObjectPatch),
        delta(MessageType::ObjectDelta),
        sample(MessageType::ObjectRelease, Metadata::ObjectRelease(ObjectReleaseMetadata {
            object_id, operation_id, release_reason: ObjectReleaseReason::Invalidated,
            source_role: role, flags: 3, diagnostic_bytes: TAIL_BYTES,
        }), TAIL),
    ]
}

#[rustfmt::skip]
fn cache() -> [Sample; 3] {
    let (cache_namespace, cache_key_hi, cache_key_lo) = (701, 702, 703);
    [
        sample(MessageType::CacheReference, Metadata::CacheReference(CacheReferenceMetadata {
            cache_namespace, cache_key_hi, cache_key_lo, profile_id: PROFILE_TOKEN,
            reuse_scope: CacheReuseScope::Tenant, lease_id: 704, producer_trace_id: 705,
            expiration_hint_ms: 706, metadata_bytes: TAIL_BYTES, flags: 3,
        }), TAIL),
        sample(MessageType::CacheMiss, Metadata::CacheMiss(CacheMissMetadata {
            cache_namespace, cache_key_hi, cache_key_lo, miss_reason: CacheMissReason::Invalidated,
            profile_id: PROFILE_TOKEN, diagnostic_bytes: TAIL_BYTES,
        }), TAIL),
        sample(MessageType::CacheInvalidate, Metadata::CacheInvalidate(CacheInvalidateMetadata {
            invalidate_scope: CacheInvalidateScope::ObjectKey, cache_namespace, cache_key_hi,
            cache_key_lo, reason_code: 707,
        }), &[]),
    ]
}
