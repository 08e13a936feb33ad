# yaml-language-server: $schema=./nnrp.schema.json

# Steering operations while they run: cancelling, scheduling, progress, pressure, tracing.

capabilities:
  control.cancel_abort: CANCEL and ABORT.
  control.supersede: SUPERSEDE.
  control.priority_update: PRIORITY_UPDATE.
  control.deadline_expire: DEADLINE and EXPIRE_AT.
  control.progress_partial: PROGRESS and PARTIAL_RESULT.
  control.credit_backpressure: CREDIT_UPDATE and BACKPRESSURE.
  control.capability_costs: Costs in CAPABILITY_NEGOTIATION.
  control.route_execution_hint: ROUTE_HINT and EXECUTION_HINT.
  control.trace_context: TRACE_CONTEXT.
  control.result_drop_reason: RESULT_DROP_REASON.
  control.degrade_profile: DEGRADE_PROFILE.
  control.budget_update: BUDGET_UPDATE.
  control.recoverable_error: ERROR_RECOVERABLE and RETRY_AFTER.

constants:
  PercentComplete: {value: 10000, doc: The progress of finished work.}
  PercentUnknown: {value: 0xffff, doc: The progress of work whose length is not known.}
  FirstPrivateRole: {value: 0x80, doc: The lowest role code that applications may define.}

enums:
  ControlReason:
    doc: The reason for a control request.
    type: u16
    prefix: Reason
    open: true
    values:
      unspecified: 0
      user_cancelled: 1
      superseded: 2
      deadline_expired: 3
      budget_exceeded: 4
      dependency_failed: 5
      transport_closing: 6
      shutdown: 7
      conformance_injection: 8

  DropReason:
    doc: The reason why an operation has no result.
    type: u16
    prefix: Drop
    open: true
    values:
      none: 0
      deadline_expired: 1
      superseded: 2
      peer_cancelled: 3
      backpressure: 4
      capability_mismatch: 5
      budget_exceeded: 6
      object_invalidated: 7
      transport_closed: 8
      conformance_injection: 9

  Stage:
    doc: The step that an operation has reached. Profiles add their own from 0x100.
    type: u16
    open: true
    values:
      unspecified: 0
      queued: 1
      admitted: 2
      input_received: 3
      preprocessing: 4
      executing: 5
      waiting_dependency: 6
      producing_partial: 7
      finalizing: 8
      completed: 9
      dropped: 10
      failed: 11

  PressureReason:
    doc: The resource that has run short.
    type: u16
    open: true
    values:
      unspecified: 0
      receiver_queue_full: 1
      sender_queue_full: 2
      memory: 3
      bandwidth: 4
      compute: 5
      deadline: 6
      fairness_policy: 7
      conformance_injection: 8

  CostModel:
    doc: The unit in which capabilities are priced.
    type: u16
    prefix: Cost
    open: true
    values: {unspecified: 0, bytes_only: 1, compute_units: 2, token_units: 3, memory_bytes: 4, bandwidth_bytes: 5, weighted_units: 6}

  ExecutorClass:
    doc: A kind of worker.
    type: u16
    prefix: Executor
    open: true
    values:
      unspecified: 0
      local_runtime: 1
      remote_runtime: 2
      gpu_worker: 3
      cpu_worker: 4
      subagent: 5
      tool_host: 6
      model_server: 7
      render_worker: 8

  AffinityClass:
    doc: The nearness wanted between related work.
    type: u16
    prefix: Affinity
    open: true
    values: {none: 0, same_process: 1, same_host: 2, same_gpu: 3, same_numa: 4, same_region: 5, storage_local: 6}

flags:
  ControlRequestFlags:
    doc: The ways in which an operation may be stopped.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u8
    prefix: Control
    values: {cooperative_allowed: 0x1, hard_abort_allowed: 0x2}

  SchedulingFlags:
    doc: The handling of work that misses its time.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u32
    prefix: Scheduling
    values: {discard_stale: 0x1, emit_drop_reason: 0x2}

  SupersedeFlags:
    doc: The handling of a replaced operation.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u16
    prefix: Supersede
    values: {abort_immediately: 0x1}

  BudgetFlags:
    doc: The way a new budget combines with the old.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u32
    prefix: Budget
    values: {replace: 0x1, increment: 0x2}

  PartialResultFlags:
    doc: The traits of a partial result.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u32
    prefix: Partial
    values:
      final: {value: 0x1, doc: No more partial results follow.}
      object_ref: {value: 0x2, doc: The output is in the object named.}

  PressureFlags:
    doc: The reach of a pressure signal, when it is not the session.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u32
    prefix: Pressure
    values: {applies_to_connection: 0x1, applies_to_operation: 0x2}

  CapabilityFlags:
    doc: The firmness of a capability offer.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u32
    prefix: Capability
    values: {hard_requirement: 0x1, downgrade_allowed: 0x2}

  RouteHintFlags:
    doc: The firmness of a hint.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u32
    prefix: Route
    values: {must_honor: 0x1, best_effort: 0x2}

  TraceFlags:
    doc: The traits of a span.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u16
    prefix: Trace
    values: {sampled: 0x1, error: 0x2}

  DropFlags:
    doc: The prospects of dropped work.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u8
    prefix: Drop
    values: {final: 0x1, retryable: 0x2}

structs:
  ControlRequestMetadata:
    doc: Asks to stop an operation.
    spec: profiles/runtime-control/control-frames, Control Request Metadata
    size: 32
    fields:
      - {name: operation_id, at: 0, type: u64, is: operation, doc: The operation to stop.}
      - {name: control_sequence, at: 8, type: u64, is: sequence, doc: Orders the sender's controls.}
      - {name: reason_code, at: 16, type: ControlReason, doc: Why it should stop.}
      - {name: source_role, at: 18, type: RuntimeRole, open: true, is: sender, doc: Who asks.}
      - {name: flags, at: 19, type: ControlRequestFlags, doc: How it may be stopped.}
      - {name: diagnostic_bytes, at: 20, type: u32}
      - {at: 24, reserved: 8}
    tail: &diagnostic
      - {name: diagnostic, length: diagnostic_bytes, doc: optional text that explains why}

  SchedulingMetadata:
    doc: Changes when, or how urgently, an operation runs.
    spec: profiles/runtime-control/control-frames, Scheduling Metadata
    size: 32
    fields:
      - {name: operation_id, at: 0, type: u64, is: operation, doc: The operation to reschedule.}
      - {name: control_sequence, at: 8, type: u64, is: sequence, doc: Orders the sender's controls.}
      - {name: priority_class, at: 16, type: u16, doc: "The new class, numbered as SessionPriorityClass is."}
      - {name: priority_delta, at: 18, type: i16, doc: A step up or down within the class.}
      - {name: deadline_unix_ms, at: 20, type: u64, doc: "Wall-clock time, in milliseconds since 1970."}
      - {name: flags, at: 28, type: SchedulingFlags, doc: What to do when the time is missed.}

  SupersedeMetadata:
    doc: Replaces one operation with another.
    spec: profiles/runtime-control/control-frames, Supersede Metadata
    size: 32
    fields:
      - {name: old_operation_id, at: 0, type: u64, is: operation, doc: The operation that ends.}
      - {name: new_operation_id, at: 8, type: u64, doc: The operation that takes its place.}
      - {name: control_sequence, at: 16, type: u64, is: sequence, doc: Orders the sender's controls.}
      - {name: drop_reason_code, at: 24, type: DropReason, doc: The reason to give for the old one.}
      - {name: flags, at: 26, type: SupersedeFlags, doc: How the old one is stopped.}
      - {name: diagnostic_bytes, at: 28, type: u32}
    tail: *diagnostic

  BudgetMetadata:
    doc: Limits what an operation may spend.
    spec: profiles/runtime-control/control-frames, Budget Metadata
    size: 40
    fields:
      - {name: operation_id, at: 0, type: u64, is: operation, doc: "The operation, or 0 for the session."}
      - {name: compute_budget_units, at: 8, type: u64, doc: The computation allowed.}
      - {name: memory_budget_bytes, at: 16, type: u64, doc: The memory allowed.}
      - {name: bandwidth_budget_bytes, at: 24, type: u64, doc: The traffic allowed.}
      - {name: token_budget, at: 32, type: u32, doc: The tokens allowed.}
      - {name: flags, at: 36, type: BudgetFlags, doc: How it combines with the old budget.}

  ProgressMetadata:
    doc: Tells how far an operation has come.
    spec: profiles/runtime-control/control-frames, Progress Metadata
    size: 32
    fields:
      - {name: operation_id, at: 0, type: u64, is: operation, doc: The operation.}
      - {name: progress_sequence, at: 8, type: u64, is: sequence, doc: Orders the operation's reports.}
      - {name: stage_code, at: 16, type: Stage, doc: The step reached.}
      - {name: percent_x100, at: 18, type: u16, doc: "Hundredths of a percent, or PercentUnknown."}
      - {name: object_id, at: 20, type: u64, doc: "An object that it concerns, or 0."}
      - {name: body_bytes, at: 28, type: u32}
    tail:
      - {name: body, length: body_bytes, doc: optional detail in the application's own format}
    examples:
      - {operation_id: 1, percent_x100: 10000}
      - {operation_id: 1, percent_x100: 0xffff}
    rules:
      - id: percent_in_range
        doc: The percentage must be at most 10000, or 0xffff for unknown.
        require: percent_x100 <= PercentComplete || percent_x100 == PercentUnknown
        broken_by: {percent_x100: 10001}
        spec: profiles/runtime-control/control-frames, Progress Metadata

  PartialResultMetadata:
    doc: Describes one piece of an operation's output.
    spec: profiles/runtime-control/control-frames, Partial Result Metadata
    size: 40
    fields:
      - {name: operation_id, at: 0, type: u64, is: operation, doc: The operation.}
      - {name: result_sequence, at: 8, type: u64, is: sequence, doc: Orders the operation's pieces.}
      - {name: object_id, at: 16, type: u64, doc: "The object that holds the piece, or 0."}
      - {name: delta_sequence, at: 24, type: u64, doc: The change to that object that it matches.}
      - {name: body_bytes, at: 32, type: u32}
      - {name: flags, at: 36, type: PartialResultFlags, doc: Its traits.}
    tail:
      - {name: body, length: body_bytes, doc: the piece of output}

  PressureMetadata:
    doc: Slows a peer down, or lets it go on.
    spec: profiles/runtime-control/control-frames, Pressure Metadata
    size: 32
    fields:
      - {name: scope_id, at: 0, type: u64, doc: The session or operation governed.}
      - {name: credit_window, at: 8, type: u64, doc: How much the peer may have outstanding.}
      - {name: pressure_level, at: 16, type: PressureLevel, doc: How hard it pushes back.}
      - {name: pressure_reason, at: 18, type: PressureReason, doc: What has run short.}
      - {name: retry_after_ms, at: 20, type: u32, doc: How long to hold back.}
      - {name: flags, at: 24, type: PressureFlags, doc: What scope_id names.}
      - {at: 28, reserved: 4}

  CapabilityMetadata:
    doc: Offers a set of capabilities at a cost.
    spec: profiles/runtime-control/control-frames, Capability Metadata
    size: 32
    fields:
      - {name: profile_id, at: 0, type: ProfileID, doc: The profile that they are for.}
      - {name: capability_count, at: 2, type: u16, is: capability_count, doc: How many tokens the tail holds.}
      - {name: cost_model_id, at: 4, type: CostModel, needs: control.capability_costs, doc: The unit of cost.}
      - {name: preference_rank, at: 6, type: u16, doc: Its place among the sender's offers.}
      - {name: limit_bytes, at: 8, type: u64, doc: The most bytes offered.}
      - {name: limit_units, at: 16, type: u64, doc: The most cost units offered.}
      - {name: body_bytes, at: 24, type: u32}
      - {name: flags, at: 28, type: CapabilityFlags, doc: How firm the offer is.}
    tail:
      - {name: entries, length: body_bytes, doc: "the capability tokens in rising order, each after its 16-bit length"}

  RouteHintMetadata:
    doc: Suggests where an operation should run.
    spec: profiles/runtime-control/control-frames, Route Hint Metadata
    size: 32
    fields:
      - {name: operation_id, at: 0, type: u64, is: operation, doc: "The operation, or 0 for the session."}
      - {name: route_id, at: 8, type: u32, doc: The route wanted.}
      - {name: executor_class, at: 12, type: ExecutorClass, doc: The kind of worker wanted.}
      - {name: affinity_class, at: 14, type: AffinityClass, doc: How near related work should be.}
      - {name: deadline_unix_ms, at: 16, type: u64, doc: "Wall-clock time, in milliseconds since 1970, or 0."}
      - {name: body_bytes, at: 24, type: u32}
      - {name: flags, at: 28, type: RouteHintFlags, doc: How firm the hint is.}
    tail:
      - {name: hint, length: body_bytes, doc: optional detail in the application's own format}

  TraceContextMetadata:
    doc: Places work in a distributed trace.
    spec: profiles/runtime-control/control-frames, Trace Context Metadata
    size: 32
    fields:
      - {name: trace_id, at: 0, type: u64, doc: The trace.}
      - {name: span_id, at: 8, type: u64, doc: The span.}
      - {name: parent_span_id, at: 16, type: u64, doc: "Its parent, or 0."}
      - {name: stage_code, at: 24, type: Stage, doc: The step that the span covers.}
      - {name: flags, at: 26, type: TraceFlags, doc: The span's traits.}
      - {name: body_bytes, at: 28, type: u32}
    tail:
      - {name: attributes, length: body_bytes, doc: the span's optional attributes}

  ResultDropReasonMetadata:
    doc: Tells why an operation has no result.
    spec: profiles/runtime-control/control-frames, Result Drop Metadata
    size: 32
    fields:
      - {name: operation_id, at: 0, type: u64, is: operation, doc: The operation.}
      - {name: result_sequence, at: 8, type: u64, doc: The piece of output at which it stopped.}
      - {name: drop_reason_code, at: 16, type: DropReason, doc: Why it was dropped.}
      - {name: source_role, at: 18, type: RuntimeRole, open: true, is: sender, doc: Who dropped it.}
      - {name: flags, at: 19, type: DropFlags, doc: Whether to try again.}
      - {name: diagnostic_bytes, at: 20, type: u32}
      - {at: 24, reserved: 8}
    tail: *diagnostic

  RecoverableErrorMetadata:
    doc: Reports a failure that the session survives.
    spec: profiles/runtime-control/control-frames, Recoverable Error Metadata
    size: 32
    fields:
      - {name: error_code, at: 0, type: ErrorCode, doc: The cause.}
      - {name: error_scope, at: 4, type: ErrorScope, doc: What failed.}
      - {name: recovery_action, at: 8, type: u16, doc: What the peer should do.}
      - {name: source_role, at: 10, type: RuntimeRole, open: true, is: sender, doc: Who reports it.}
      - {name: flags, at: 11, type: u8, mask: 0x3, doc: Two bits that the release leaves unnamed.}
      - {name: retry_after_ms, at: 12, type: u32, doc: How long to wait before trying again.}
      - {name: related_session_id, at: 16, type: u32, doc: "The session concerned, or 0."}
      - {name: related_frame_id, at: 20, type: u32, doc: "The frame concerned, or 0."}
      - {name: related_view_id, at: 24, type: u32, doc: "The view concerned, or 0."}
      - {name: diagnostic_bytes, at: 28, type: u32}
    tail: *diagnostic

  RetryAfterMetadata:
    doc: Asks a peer to come back later.
    spec: profiles/runtime-control/control-frames, Retry After Metadata
    size: 32
    fields:
      - {name: scope_id, at: 0, type: u64, doc: The session or operation concerned.}
      - {name: control_sequence, at: 8, type: u64, is: sequence, doc: Orders the sender's controls.}
      - {name: retry_after_ms, at: 16, type: u32, doc: How long to wait.}
      - {name: jitter_ms, at: 20, type: u32, doc: The most random time to add.}
      - {name: reason_code, at: 24, type: ControlReason, doc: Why it must wait.}
      - {name: source_role, at: 26, type: RuntimeRole, open: true, is: sender, doc: Who asks.}
      - {name: flags, at: 27, type: u8, mask: 0x3, doc: Two bits that the release leaves unnamed.}
      - {name: diagnostic_bytes, at: 28, type: u32}
    tail: *diagnostic

messages:
  Cancel:
    doc: Asks an operation to stop, and ends it as cancelled. The peer need not answer.
    code: 0x30
    family: control
    from: [client, server]
    needs: control.cancel_abort
    metadata: ControlRequestMetadata
    ends: cancelled
    methods: {session: Cancel, operation: SendCancel}
    rules:
      - &role_assigned
        id: role_assigned
        doc: The source role must be a standard one, or a private one from 0x80.
        require: source_role <= RoleConformanceRunner || source_role >= FirstPrivateRole
        broken_by: {source_role: 8}
        spec: profiles/runtime-control/value-registries, Role Codes

  Abort:
    doc: Stops an operation at once, and ends it as failed. The peer need not answer.
    code: 0x31
    family: control
    from: [client, server]
    needs: control.cancel_abort
    metadata: ControlRequestMetadata
    ends: failed
    methods: {session: Abort, operation: SendAbort}
    rules: [*role_assigned]

  PriorityUpdate:
    doc: Changes how urgently an operation runs.
    code: 0x32
    family: control
    from: [client, server]
    needs: control.priority_update
    metadata: SchedulingMetadata
    methods: {session: UpdatePriority, operation: SendPriorityUpdate}

  Deadline:
    doc: Sets the time by which an operation should finish. It is the one control that may precede its submit.
    code: 0x33
    family: control
    from: [client, server]
    needs: control.deadline_expire
    metadata: SchedulingMetadata
    methods: {session: UpdateDeadline, operation: SendDeadline}
    examples: &timed
      - {operation_id: 1, deadline_unix_ms: 4102444800000}
    rules:
      - &deadline_set
        id: deadline_set
        doc: The time must not be zero.
        require: deadline_unix_ms != 0
        broken_by: {deadline_unix_ms: 0}
        spec: profiles/runtime-control/control-frames, Scheduling Metadata

  ExpireAt:
    doc: Sets the time after which an operation's result is worthless. It takes effect with the discard_stale flag.
    code: 0x34
    family: control
    from: [client, server]
    needs: control.deadline_expire
    metadata: SchedulingMetadata
    methods: {session: ExpireAt, operation: SendExpireAt}
    examples: *timed
    rules: [*deadline_set]

  Supersede:
    doc: Ends an operation as superseded, in favor of a newer one.
    code: 0x35
    family: control
    from: [client, server]
    needs: control.supersede
    metadata: SupersedeMetadata
    ends: superseded
    methods: {session: Supersede, operation: SendSupersede}

  BudgetUpdate:
    doc: Limits what an operation, or the whole session, may spend.
    code: 0x36
    family: control
    from: [client, server]
    needs: control.budget_update
    metadata: BudgetMetadata
    methods: {session: UpdateBudget, operation: SendBudgetUpdate, server_session: SendBudgetUpdate}

  Progress:
    doc: Tells how far an operation has come.
    code: 0x37
    family: control
    from: [client, server]
    needs: control.progress_partial
    metadata: ProgressMetadata
    output: true
    methods: {operation: SendProgress}
    rules:
      - &operation_set
        id: operation_set
        doc: The operation id must not be zero.
        require: operation_id != 0
        broken_by: {operation_id: 0}

  PartialResult:
    doc: Carries one piece of an operation's output, ahead of its result.
    code: 0x38
    family: control
    from: [client, server]
    needs: control.progress_partial
    metadata: PartialResultMetadata
    output: true
    methods: {operation: SendPartialResult}
    examples:
      - {operation_id: 1, body_bytes: 5}
      - {operation_id: 1, object_id: 1, flags: [object_ref]}
    rules:
      - *operation_set
      - id: object_named
        doc: The object_ref flag needs an object id.
        require: flags & PartialObjectRef == 0 || object_id != 0
        broken_by: {flags: [object_ref]}
      - id: has_content
        doc: A partial result needs a body or an object id.
        require: body_bytes != 0 || object_id != 0
        broken_by: {body_bytes: 0}

  Backpressure:
    doc: Asks the peer to slow down or pause.
    code: 0x39
    family: control
    from: [client, server]
    needs: control.credit_backpressure
    metadata: PressureMetadata
    tolerates: [body]
    methods: {server_session: SendBackpressure}
    examples:
      - {pressure_level: soft}
    rules:
      - id: level_in_range
        doc: The level must be soft, hard or paused.
        require: pressure_level >= PressureSoft && pressure_level <= PressurePaused
        broken_by: {pressure_level: none}
        spec: profiles/runtime-control/value-registries, Pressure, Cost, Route, Object, And Cache Codes (but for the level none, which only the runtime refuses)

  CreditUpdate:
    doc: Tells the peer how much it may have outstanding.
    code: 0x3a
    family: control
    from: [client, server]
    needs: control.credit_backpressure
    metadata: PressureMetadata
    tolerates: [body]
    methods: {server_session: SendCreditUpdate}

  CapabilityNegotiation:
    doc: Offers capabilities and their cost.
    code: 0x3b
    family: control
    from: [client, server]
    metadata: CapabilityMetadata
    capabilities: true
    methods: {session: NegotiateCapabilities, server_session: SendCapabilityNegotiation}

  DegradeProfile:
    doc: Falls back to a cheaper set of capabilities.
    code: 0x3c
    family: control
    from: [client, server]
    needs: control.degrade_profile
    metadata: CapabilityMetadata
    capabilities: true
    methods: {session: DegradeProfile, server_session: SendDegradeProfile}

  RouteHint:
    doc: Suggests the route that work should take.
    code: 0x3d
    family: control
    from: [client, server]
    needs: control.route_execution_hint
    metadata: RouteHintMetadata
    methods: {session: SendRouteHint, operation: SendRouteHint, server_session: SendRouteHint}

  ExecutionHint:
    doc: Suggests the kind of worker that should run the work.
    code: 0x3e
    family: control
    from: [client, server]
    needs: control.route_execution_hint
    metadata: RouteHintMetadata
    methods: {session: SendExecutionHint, operation: SendExecutionHint, server_session: SendExecutionHint}

  TraceContext:
    doc: Places an operation, or the whole session, in a distributed trace.
    code: 0x3f
    family: control
    from: [client, server]
    needs: control.trace_context
    metadata: TraceContextMetadata
    header: {trace_id: trace_id}
    scope: frame
    methods: {session: SendTraceContext, operation: SendTraceContext, server_session: SendTraceContext}
    examples:
      - {trace_id: 7, span_id: 1}
      - {trace_id: 7, span_id: 1, header.trace_id: 7}
    rules:
      - id: ids_set
        doc: The trace and span ids must not be zero.
        require: trace_id != 0 && span_id != 0
        broken_by: {span_id: 0}
      - id: header_trace_matches
        doc: The header's trace id must be zero or the same.
        require: header.trace_id == 0 || header.trace_id == trace_id
        broken_by: {header.trace_id: 8}
        spec: profiles/runtime-control/control-frames, Trace Context Metadata

  ResultDropReason:
    doc: Ends an operation with no result, and says why.
    code: 0x40
    family: control
    from: [client, server]
    needs: control.result_drop_reason
    metadata: ResultDropReasonMetadata
    terminal: dropped
    methods: {operation: SendDropReason}
    examples:
      - {operation_id: 1, drop_reason_code: deadline_expired}
    rules:
      - *operation_set
      - {id: reason_set, doc: The drop reason must not be zero., require: drop_reason_code != DropNone, broken_by: {drop_reason_code: none}}
      - *role_assigned

  ErrorRecoverable:
    doc: Reports a failure that the session survives.
    code: 0x48
    family: control
    from: [client, server]
    needs: control.recoverable_error
    metadata: RecoverableErrorMetadata
    methods: {server_session: SendErrorRecoverable}

  RetryAfter:
    doc: Asks the peer to come back later.
    code: 0x49
    family: control
    from: [client, server]
    needs: control.recoverable_error
    metadata: RetryAfterMetadata
    methods: {server_session: SendRetryAfter}
