# yaml-language-server: $schema=./nnrp.schema.json

# Submits, results and flow control.

enums:
  FrameClass:
    doc: The way a submit relates to earlier ones.
    type: u8
    open: true
    values: {keyframe: 0, delta: 1, retransmit: 2, discardable: 3}

  InputProfile:
    doc: The meaning of a tensor submit's tiles.
    type: u8
    prefix: Input
    values: {unspecified: 0, changed_tiles_luma: 1, dense_luma_frame: 2}

  TileIndexMode:
    doc: The encoding of a list of tile ids.
    spec: design/v1-preview1 §11.5
    type: u8
    prefix: TileIndex
    values:
      dense_range: {value: 0, doc: No bytes; the ids count up from the base id.}
      raw_u16: {value: 1, doc: One u16 for each id.}
      delta_u16: {value: 2, doc: "The first id, then the step to each next one."}
      bitset: {value: 3, doc: Id n is bit n.}

  SubmitMode:
    doc: Tells whether a submit carries its objects or refers to cached ones.
    spec: design/v1-preview2 §6.2
    type: u8
    prefix: Submit
    values: {inline: 0, reference: 1, mixed: 2}

  LossTolerancePolicy:
    doc: The loss that a submit can bear.
    spec: design/v1-preview2 §5.6
    type: u8
    prefix: Loss
    values: {strict: 0, best_effort: 1, low_latency: 2, fire_and_forget: 3, inherit_session: 0xff}

  ResultClass:
    doc: The completeness of a result.
    spec: design/v1-preview2 §6.3
    type: u8
    values: {complete: 0, partial: 1, stale_reuse: 2, degraded: 3}

  PayloadKind:
    doc: The kind of one payload. Its value is its bit in a PayloadKindBitmap.
    spec: design/v1-preview2 §5.7
    type: u32
    values: &payload_kinds
      tensor: 0x01
      token_chunk: 0x02
      audio_chunk: 0x04
      video_chunk: 0x08
      structured_event: 0x10
      tool_delta: 0x20
      opaque_bytes: 0x40

  FlowScopeKind:
    doc: The thing that a FLOW_UPDATE governs.
    spec: design/v1-preview2 §6.1.1
    type: u8
    prefix: FlowScope
    values: {connection: 0, session: 1, operation: 2}

  FlowUpdateReason:
    doc: The reason for a FLOW_UPDATE.
    spec: design/v1-preview2 §6.1.1
    type: u8
    prefix: FlowReason
    values: {grant: 0, reduce: 1, pause: 2, resume: 3, congestion: 4}

  BackpressureLevel:
    doc: The strength of the push-back in a FLOW_UPDATE.
    spec: design/v1-preview2 §6.1.1
    type: u8
    prefix: Backpressure
    values: &pressure_levels
      none: 0
      soft: {value: 1, doc: Slow down.}
      hard: {value: 2, doc: Wait for credit.}
      paused: {value: 3, doc: Stop until told otherwise.}

  PressureLevel:
    doc: The strength of the push-back in a BACKPRESSURE. A CREDIT_UPDATE may carry any number.
    type: u16
    prefix: Pressure
    open: true
    values: *pressure_levels

  ResultHintBudgetPolicy:
    doc: The way a server now meets its budget.
    spec: design/v1-preview2 §6.1.2
    type: u32
    prefix: HintBudget
    values: {none: 0, full: 1, partial: 2, stale_reuse: 3, drop: 4}

  ResultHintCongestionState:
    doc: The load on a server.
    spec: design/v1-preview2 §6.1.2
    type: u32
    prefix: Congestion
    values: {none: 0, steady: 1, elevated: 2, saturated: 3}

  ResultHintReason:
    doc: The reason for a RESULT_HINT.
    spec: design/v1-preview2 §6.1.2
    type: u32
    prefix: HintReason
    values: {none: 0, queue_full: 1, server_busy: 2, budget_exceeded: 3, superseded: 4}

flags:
  PayloadKindBitmap:
    doc: A set of payload kinds.
    spec: design/v1-preview2 §5.7
    type: u32
    prefix: Payload
    values: *payload_kinds

  BudgetPolicy:
    doc: The shortcuts that a server may take to meet a latency budget.
    spec: design/v1-preview2 §6.2
    type: u8
    prefix: Budget
    values: {allow_partial: 0x1, allow_stale_reuse: 0x2, allow_degraded: 0x4, allow_drop: 0x8}

  ObjectRefMask:
    doc: The objects that a submit refers to instead of carrying. Their references come in this order.
    type: u32
    prefix: Ref
    values: {camera_block: 0x1, tile_index_block: 0x2, tensor_section_table: 0x4, payload_layout_template: 0x8}

  ResultFlags:
    doc: The shortcuts that went into a result.
    type: u16
    prefix: Result
    values: {stale: 0x1, fallback: 0x2, partial: 0x4}

  FlowUpdateFlags:
    doc: The parts of a FLOW_UPDATE that apply.
    spec: design/v1-preview2 §6.1.1
    type: u32
    prefix: Flow
    values: {credit_valid: 0x1, retry_after_valid: 0x2, background_only: 0x4, drain_in_flight_only: 0x8}

structs:
  FrameSubmitMetadata:
    doc: Describes a request. The tile fields are for tensors only.
    spec: protocol/v1/data-plane, FRAME_SUBMIT Metadata
    size: 72
    fields:
      - {name: src_width, at: 0, type: u16, doc: The width of the whole input.}
      - {name: src_height, at: 2, type: u16, doc: The height of the whole input.}
      - {name: tile_width, at: 4, type: u16, doc: The width of one tile.}
      - {name: tile_height, at: 6, type: u16, doc: The height of one tile.}
      - {name: tile_count, at: 8, type: u16, doc: How many tiles are sent.}
      - {name: section_count, at: 10, type: u16, doc: How many tensor sections are sent.}
      - {name: frame_class, at: 12, type: FrameClass, doc: How it relates to earlier submits.}
      - {name: input_profile, at: 13, type: InputProfile, doc: What the tiles mean.}
      - {name: tile_index_mode, at: 14, type: TileIndexMode, doc: How the tile ids are encoded.}
      - {at: 15, reserved: 1}
      - {name: latency_budget_ms, at: 16, type: u16, doc: "The time the answer should take. It is advice for the handler, and ends nothing; a deadline does that."}
      - {name: target_fps_x100, at: 18, type: u16, doc: "Submits per second, times 100."}
      - {name: retry_of_frame, at: 20, type: u32, doc: "The frame that this one repeats, or 0."}
      - {name: tile_base_id, at: 24, type: u32, doc: The first id of a dense range of tiles.}
      - {name: camera_bytes, at: 28, type: u32, doc: Bytes of inline camera block.}
      - {name: tile_index_bytes, at: 32, type: u32, doc: Bytes of inline tile ids.}
      - {at: 36, reserved: 4}
      - {name: operation_id, at: 40, type: u64, is: operation, doc: The operation that it starts.}
      - {at: 48, reserved: 4}
      - {name: submit_mode, at: 52, type: SubmitMode, doc: "Whether objects are inline, referred to, or both."}
      - {name: budget_policy, at: 53, type: BudgetPolicy, doc: The shortcuts allowed.}
      - {name: loss_tolerance_policy, at: 54, type: LossTolerancePolicy, doc: The loss it can bear.}
      - {at: 55, reserved: 1}
      - {name: object_ref_mask, at: 56, type: ObjectRefMask, open: true, doc: The objects referred to.}
      - {name: dependency_frame_id, at: 60, type: u32, doc: "The frame that this one builds on, or 0."}
      - {name: payload_kind_bitmap, at: 64, type: PayloadKindBitmap, doc: The kinds of payload in the body.}
      - {name: payload_frame_count, at: 68, type: u16, doc: How many typed payloads the body holds.}
      - {at: 70, reserved: 2}
    examples:
      - {operation_id: 1, payload_kind_bitmap: [token_chunk], payload_frame_count: 1}
      - {operation_id: 1, payload_kind_bitmap: [tensor], tile_count: 4, section_count: 1}
    rules:
      - {id: operation_set, doc: The operation id must not be zero., require: operation_id != 0, broken_by: {operation_id: 0}, spec: "protocol/v1/data-plane, FRAME_SUBMIT Metadata"}
      - id: tiles_need_tensor
        doc: Without a tensor, the tile fields must be zero.
        require: >-
          payload_kind_bitmap & PayloadTensor != 0 ||
          src_width == 0 && src_height == 0 && tile_width == 0 && tile_height == 0 && tile_count == 0 && section_count == 0 &&
          tile_base_id == 0 && camera_bytes == 0 && tile_index_bytes == 0 && input_profile == InputUnspecified
        broken_by: {tile_count: 1}
        spec: protocol/v1/data-plane, FRAME_SUBMIT Metadata (for src_width and src_height; the other terms are only the runtime's)

  ResultPushMetadata:
    doc: Describes a final result. The tile fields are for tensors only.
    size: 64
    fields:
      - {name: status_code, at: 0, type: u16, doc: The application's own status. It never changes the terminal state.}
      - {name: result_flags, at: 2, type: ResultFlags, doc: The shortcuts taken.}
      - {name: section_count, at: 4, type: u16, doc: How many tensor sections are sent.}
      - {name: tile_count, at: 6, type: u16, doc: How many tiles were asked for.}
      - {name: active_profile_id, at: 8, type: ProfileID, doc: The profile that produced it.}
      - {at: 10, reserved: 2}
      - {name: inference_ms, at: 12, type: u16, doc: Time spent computing.}
      - {name: queue_ms, at: 14, type: u16, doc: Time spent waiting.}
      - {name: server_total_ms, at: 16, type: u16, doc: Time spent in the server.}
      - {at: 18, reserved: 2}
      - {name: tile_base_id, at: 20, type: u32, doc: The first id of a dense range of tiles.}
      - {name: tile_index_bytes, at: 24, type: u32, doc: Bytes of inline tile ids.}
      - {at: 28, reserved: 16}
      - {name: result_class, at: 44, type: ResultClass, doc: How complete it is.}
      - {name: applied_budget_policy, at: 45, type: BudgetPolicy, doc: The allowed shortcuts that were used.}
      - {at: 46, reserved: 2}
      - {name: reused_frame_id, at: 48, type: u32, doc: "The frame whose result is reused, or 0."}
      - {name: covered_tile_count, at: 52, type: u16, doc: How many tiles are answered.}
      - {name: dropped_tile_count, at: 54, type: u16, doc: How many tiles are not.}
      - {name: payload_kind_bitmap, at: 56, type: PayloadKindBitmap, doc: The kinds of payload in the body.}
      - {name: payload_frame_count, at: 60, type: u16, doc: How many typed payloads the body holds.}
      - {at: 62, reserved: 2}
    examples:
      - {payload_kind_bitmap: [token_chunk]}
      - {payload_kind_bitmap: [tensor], tile_count: 4, covered_tile_count: 4}
      - {payload_kind_bitmap: [tensor], result_class: partial, tile_count: 65535, covered_tile_count: 65534, dropped_tile_count: 1}
      - {result_class: stale_reuse, reused_frame_id: 7}
    rules:
      - id: stale_names_frame
        doc: A stale result, and only a stale result, names the frame that it reuses.
        require: (result_class == ResultClassStaleReuse || result_flags & ResultStale != 0) == (reused_frame_id != 0)
        broken_by: {reused_frame_id: 1}
      - id: tiles_need_tensor
        doc: Without a tensor, the tile fields must be zero.
        require: >-
          payload_kind_bitmap & PayloadTensor != 0 ||
          section_count == 0 && tile_count == 0 && tile_base_id == 0 && tile_index_bytes == 0 &&
          covered_tile_count == 0 && dropped_tile_count == 0
        broken_by: {section_count: 1}
      - id: partial_drops_tiles
        doc: A partial tensor result must drop at least one tile.
        require: >-
          payload_kind_bitmap & PayloadTensor == 0 || dropped_tile_count != 0 ||
          result_class != ResultClassPartial && result_flags & ResultPartial == 0
        broken_by: {payload_kind_bitmap: [tensor], result_class: partial}
      - id: tiles_add_up
        doc: The covered and dropped tiles must add up to the tile count.
        require: covered_tile_count + dropped_tile_count == tile_count
        broken_by: {payload_kind_bitmap: [tensor], covered_tile_count: 65535, dropped_tile_count: 1}

  ResultHintMetadata:
    doc: Tells a client how loaded the server is.
    spec: design/v1-preview2 §6.1.2
    size: 16
    fields:
      - {name: applied_budget_policy, at: 0, type: ResultHintBudgetPolicy, doc: How results are now produced.}
      - {name: congestion_state, at: 4, type: ResultHintCongestionState, doc: The load.}
      - {name: reason, at: 8, type: ResultHintReason, doc: Why the hint is sent.}
      - {name: retry_after_ms, at: 12, type: u32, doc: How long to hold back.}

  FlowUpdateMetadata:
    doc: Grants or withdraws credit.
    spec: design/v1-preview2 §6.1.1
    size: 32
    fields:
      - {name: scope_kind, at: 0, type: FlowScopeKind, doc: What it governs.}
      - {name: update_reason, at: 1, type: FlowUpdateReason, doc: Why it is sent.}
      - {name: backpressure_level, at: 2, type: BackpressureLevel, doc: How hard it pushes back.}
      - {at: 3, reserved: 1}
      - {name: connection_credit, at: 4, type: u16, doc: Credit for the connection.}
      - {name: session_credit, at: 6, type: u16, doc: Credit for the session.}
      - {name: operation_credit, at: 8, type: u16, doc: Credit for the operation.}
      - {at: 10, reserved: 2}
      - {name: operation_id, at: 12, type: u64, doc: "The operation governed, at operation scope."}
      - {name: retry_after_ms, at: 20, type: u32, doc: How long to hold back.}
      - {name: credit_epoch, at: 24, type: u32, doc: Orders the updates of one scope.}
      - {name: flow_flags, at: 28, type: FlowUpdateFlags, doc: The parts that apply.}

messages:
  FrameSubmit:
    doc: Starts an operation. The body is its input.
    spec: {from: design/v1-preview1 §9}
    code: 0x10
    family: data
    from: [client]
    metadata: FrameSubmitMetadata
    tail: free

  FrameCancel:
    doc: Cancels the operation of the header's frame. It is harmless when that has already ended.
    spec: {from: design/v1-preview1 §9}
    code: 0x11
    family: data
    from: [client]
    scope: frame
    ends: cancelled

  ResultPush:
    doc: Ends an operation with its result. The body is its output.
    spec: {from: design/v1-preview1 §9}
    code: 0x12
    family: data
    from: [server]
    metadata: ResultPushMetadata
    tail: free
    scope: frame
    terminal: success
    methods: {operation: SendResult}

  ResultDrop:
    doc: Ends an operation with no result and no reason.
    spec: {from: design/v1-preview1 §9}
    code: 0x13
    family: data
    from: [server]
    scope: frame
    terminal: dropped
    methods: {operation: SendDrop}

  FlowUpdate:
    doc: Grants or withdraws credit for the connection, a session or an operation.
    spec: {from: design/v1-preview2 §6.1}
    code: 0x17
    family: data
    from: [client, server]
    metadata: FlowUpdateMetadata
    methods: {server_session: SendFlowUpdate}
    examples:
      - {scope_kind: session, session_credit: 4, header.session_id: 1}
      - {scope_kind: connection, connection_credit: 4}
      - {scope_kind: operation, operation_id: 1, header.session_id: 1}
    rules:
      - id: connection_scope
        doc: An update for the connection names no session or operation and gives them no credit.
        require: >-
          scope_kind != FlowScopeConnection ||
          header.session_id == 0 && session_credit == 0 && operation_credit == 0 && operation_id == 0
        broken_by: {scope_kind: connection}
        spec: design/v1-preview2 §6.1.1
      - id: session_scope
        doc: An update for a session names it, names no operation, and gives only session credit.
        require: >-
          scope_kind != FlowScopeSession ||
          header.session_id != 0 && connection_credit == 0 && operation_credit == 0 && operation_id == 0
        broken_by: {header.session_id: 0}
        spec: design/v1-preview2 §6.1.1
      - id: operation_scope
        doc: An update for an operation names both it and its session.
        require: scope_kind != FlowScopeOperation || header.session_id != 0 && operation_id != 0
        broken_by: {scope_kind: operation}
        spec: design/v1-preview2 §6.1.1
      - id: retry_flagged
        doc: A retry time needs the retry_after_valid flag.
        require: retry_after_ms == 0 || flow_flags & FlowRetryAfterValid != 0
        broken_by: {retry_after_ms: 50}
        spec: design/v1-preview2 §6.1.1

  ResultHint:
    doc: Tells the client how loaded the server is.
    spec: {from: design/v1-preview2 §6.1, body: design/v1-preview2 §6.1.2}
    code: 0x18
    family: data
    from: [server]
    metadata: ResultHintMetadata
    methods: {server_session: SendResultHint}
