# yaml-language-server: $schema=./nnrp.schema.json

# Opening, changing, closing and resuming a session.

constants:
  TicketMagic: {text: NRTK, doc: The first four bytes of a saved recovery ticket.}
  TicketVersion: {value: 1, doc: The version of the saved ticket's layout.}

enums:
  SessionPriorityClass:
    doc: The urgency of a session's work.
    spec: design/v1-preview3 §7.2A
    type: u8
    prefix: Priority
    values: {interactive: 0, balanced: 1, background: 2}

  SessionStatus:
    doc: The answer to a SESSION_OPEN.
    spec: design/v1-preview3 §7.1B
    type: u8
    values: {opened: 0, rejected: 1, retry_later: 2, resumed: 3}

  SessionErrorCode:
    doc: The reason why a session was refused or closed.
    type: u32
    prefix: SessionError
    open: true
    values:
      none: 0
      auth_failed: 0x10001
      profile_unsupported: 0x10002
      schema_unsupported: 0x10003
      priority_rejected: 0x10004
      lease_policy_rejected: 0x10005
      resume_rejected: 0x10006
      limit_reached: {value: 0x10007, doc: "The id is taken, or more was asked than the server allows."}

  SessionCloseReason:
    doc: The reason why a session ends.
    spec: design/v1-preview3 §7.1C
    type: u16
    prefix: Close
    values: {normal: 0, client_shutdown: 1, server_shutdown: 2, idle_timeout: 3, protocol_error: 4, auth_revoked: 5}

  InFlightPolicy:
    doc: The fate of running operations when their session closes.
    spec: design/v1-preview3 §7.1C
    type: u8
    prefix: InFlight
    values: {drain: 0, abort: 1}

  SessionCloseStatus:
    doc: The progress of a close.
    spec: design/v1-preview3 §7.1C
    type: u8
    prefix: CloseStatus
    values: {acknowledged: 0, draining: 1, closed: 2, rejected: 3}

  SessionPatchAckStatus:
    doc: The answer to a SESSION_PATCH.
    spec: design/v1-preview1 §6.6
    type: u16
    prefix: PatchStatus
    values: {accepted: 0, partially_applied: 1, rejected: 2}

  SessionPatchRejectReason:
    doc: The reason why part of a patch was refused.
    spec: design/v1-preview1 §6.6
    type: u16
    prefix: PatchReject
    values: {none: 0, unsupported_field: 1, invalid_range: 2, unsupported_strategy: 3, invalid_lane_mask: 4, rate_limited: 5}

flags:
  SessionFlags:
    doc: The optional features that a client asks of a session.
    spec: design/v1-preview3 §7.1B
    type: u8
    prefix: Session
    values: {allow_resume: 0x1, allow_background_results: 0x2, allow_cache_leases: 0x4, allow_schema_override: 0x8}

  SessionAckFlags:
    doc: The optional features that a server grants a session.
    spec: design/v1-preview3 §7.1B
    type: u32
    prefix: SessionAck
    values:
      resume_enabled: 0x01
      background_results_enabled: 0x02
      cache_leases_enabled: 0x04
      schema_override_enabled: 0x08
      priority_downgraded: 0x10

  SessionPatchFields:
    doc: The settings that a patch touches.
    spec: design/v1-preview1 §6.5
    type: u32
    prefix: Patch
    values:
      target_cadence: 0x01
      quality_tier: 0x02
      degrade_policy: 0x04
      active_lane_mask: 0x08
      preferred_codec: 0x10
      preferred_compression: 0x20
      profile: 0x40

  TicketFlags:
    doc: The optional parts of a saved ticket.
    type: u16
    prefix: Ticket
    values: {has_operation_id: 0x1}

structs:
  SessionOpenMetadata:
    doc: Asks for a new session, or to resume one.
    spec: design/v1-preview3 §7.1A
    size: 48
    fields:
      - {name: requested_session_id, at: 0, type: u32, doc: "The id wanted, or 0 to let the server choose."}
      - {name: profile_id, at: 4, type: ProfileID, doc: The family of payloads.}
      - {name: priority_class, at: 6, type: SessionPriorityClass, doc: How urgent its work is.}
      - {name: session_flags, at: 7, type: SessionFlags, doc: The features wanted.}
      - {name: schema_id, at: 8, type: u32, doc: The default payload schema.}
      - {name: schema_version, at: 12, type: u32, doc: That schema's version.}
      - {name: default_deadline_ms, at: 16, type: u32, doc: The time allowed to an operation that sets none.}
      - {name: max_in_flight_operations, at: 20, type: u16, doc: How many operations may run at once.}
      - {at: 22, reserved: 2}
      - {name: lease_ttl_hint_ms, at: 24, type: u32, doc: How long cache leases should last.}
      - {name: resume_token_bytes, at: 28, type: u32}
      - {name: auth_bytes, at: 32, type: u32}
      - {name: session_extension_bytes, at: 36, type: u32}
      - {name: client_session_tag, at: 40, type: u64, doc: The client's own label for the session.}
    tail:
      - {name: resume_token, length: resume_token_bytes, doc: "the token of the session to resume, if any"}
      - {name: auth, length: auth_bytes, doc: "credentials, on which a Rust server drops the connection"}
      - {name: extensions, length: session_extension_bytes, doc: "extensions, of which the release has none"}

  SessionOpenAckMetadata:
    doc: Grants or refuses a session.
    spec: design/v1-preview3 §7.1A
    size: 56
    fields:
      - {name: session_id, at: 0, type: u32, doc: "The session's id, or 0 when refused."}
      - {name: accepted_profile_id, at: 4, type: ProfileID, doc: The profile in use.}
      - {name: accepted_priority_class, at: 6, type: SessionPriorityClass, doc: The urgency granted.}
      - {name: session_status, at: 7, type: SessionStatus, doc: The verdict.}
      - {name: schema_id, at: 8, type: u32, doc: The default payload schema.}
      - {name: schema_version, at: 12, type: u32, doc: That schema's version.}
      - {name: granted_operation_credit, at: 16, type: u16, doc: The credit to start with.}
      - {name: max_in_flight_operations, at: 18, type: u16, doc: The server's limit on operations at once.}
      - {name: lease_ttl_ms, at: 20, type: u32, doc: How long cache leases last.}
      - {name: resume_window_ms, at: 24, type: u32, doc: How long the session can be resumed.}
      - {name: resume_token_bytes, at: 28, type: u32, doc: Bytes of resume token that start the body.}
      - {name: session_extension_bytes, at: 32, type: u32, doc: Bytes that follow the token.}
      - {name: server_session_tag, at: 36, type: u64, doc: The server's own label for the session.}
      - {name: route_scope_id, at: 44, type: u32, doc: The routing domain it was placed in.}
      - {name: session_error_code, at: 48, type: SessionErrorCode, doc: Why it was refused.}
      - {name: session_flags_ack, at: 52, type: SessionAckFlags, doc: The features granted.}

  SessionCloseMetadata:
    doc: Asks to end a session for good.
    spec: design/v1-preview3 §7.1C
    size: 24
    fields:
      - {name: close_reason, at: 0, type: SessionCloseReason, doc: Why it ends.}
      - {name: in_flight_policy, at: 2, type: InFlightPolicy, doc: What becomes of running operations.}
      - {at: 3, reserved: 1}
      - {name: drain_timeout_ms, at: 4, type: u32, doc: How long they may take to finish.}
      - {name: last_operation_id, at: 8, type: u64, doc: The last operation submitted.}
      - {name: session_error_code, at: 16, type: SessionErrorCode, doc: "The error behind the close, if any."}
      - {name: session_close_tag, at: 20, type: u32, doc: The sender's own label for the close.}

  SessionCloseAckMetadata:
    doc: Tells how far a close has come.
    spec: design/v1-preview3 §7.1C
    size: 16
    fields:
      - {name: close_status, at: 0, type: SessionCloseStatus, doc: How far it has come.}
      - {at: 1, reserved: 3}
      - {name: last_operation_id, at: 4, type: u64, doc: The last operation seen.}
      - {name: session_error_code, at: 12, type: SessionErrorCode, doc: "Why it was refused, if it was."}

  SessionPatchMetadata:
    doc: Changes the settings of an open session.
    spec: design/v1-preview1 §6.5
    size: 36
    fields:
      - {name: profile_id, at: 0, type: ProfileID, doc: The profile that the body's patch is for.}
      - {at: 2, reserved: 2}
      - {name: patch_mask, at: 4, type: SessionPatchFields, doc: The settings to change.}
      - {name: target_cadence_x100, at: 8, type: u32, doc: "Submits per second, times 100."}
      - {name: quality_tier, at: 12, type: u16, doc: The quality wanted.}
      - {name: degrade_policy, at: 14, type: u16, doc: How quality may fall under load.}
      - {name: active_lane_mask, at: 16, type: u64, doc: The views in use.}
      - {name: preferred_codec_bitmap, at: 24, type: u32, doc: The codecs wanted.}
      - {name: preferred_compression_bitmap, at: 28, type: u32, doc: The compressions wanted.}
      - {name: profile_patch_bytes, at: 32, type: u32, doc: Bytes of profile patch in the body.}

  SessionPatchAckMetadata:
    doc: Gives the settings in force after a patch.
    spec: design/v1-preview1 §6.6
    size: 48
    fields:
      - {name: ack_status, at: 0, type: SessionPatchAckStatus, doc: The verdict.}
      - {name: reject_reason, at: 2, type: SessionPatchRejectReason, doc: Why part was refused.}
      - {name: applied_patch_mask, at: 4, type: SessionPatchFields, doc: The settings changed.}
      - {name: rejected_patch_mask, at: 8, type: SessionPatchFields, doc: The settings left alone.}
      - {name: retry_after_ms, at: 12, type: u32, doc: How long to wait before asking again.}
      - {name: effective_profile_id, at: 16, type: ProfileID, doc: The profile in force.}
      - {at: 18, reserved: 2}
      - {name: effective_target_cadence_x100, at: 20, type: u32, doc: "Submits per second, times 100."}
      - {name: effective_quality_tier, at: 24, type: u16, doc: The quality in force.}
      - {name: effective_degrade_policy, at: 26, type: u16, doc: How quality falls under load.}
      - {name: effective_lane_mask, at: 28, type: u64, doc: The views in use.}
      - {name: effective_codec_bitmap, at: 36, type: u32, doc: The codecs in use.}
      - {name: effective_compression_bitmap, at: 40, type: u32, doc: The compressions in use.}
      - {name: profile_patch_ack_bytes, at: 44, type: u32, doc: Bytes of profile settings in the body.}

  TensorProfilePatchBlock:
    doc: The body of a tensor session's patch and of its ack. It bounds the size of the input.
    spec: design/v1-preview1 §6.7
    size: 16
    fields:
      - {name: min_width, at: 0, type: u32, doc: The narrowest input.}
      - {name: min_height, at: 4, type: u32, doc: The shortest input.}
      - {name: max_width, at: 8, type: u32, doc: The widest input.}
      - {name: max_height, at: 12, type: u32, doc: The tallest input.}

  TicketHeader:
    doc: The fixed start of a saved recovery ticket. The resume token follows it.
    size: 28
    fields:
      - {name: magic, at: 0, type: u32, const: TicketMagic}
      - {name: version, at: 4, type: u16, const: TicketVersion}
      - {name: flags, at: 6, type: TicketFlags, doc: The optional parts present.}
      - {name: session_id, at: 8, type: u32, doc: The session to resume.}
      - {name: resume_token_bytes, at: 12, type: u32, doc: Bytes of token that follow.}
      - {name: resume_window_ms, at: 16, type: u32, doc: How long the session can be resumed.}
      - {name: resume_from_operation_id, at: 20, type: u64, doc: "The last operation, when the flags say so."}
    examples:
      - {session_id: 1, resume_token_bytes: 24}
    rules:
      - {id: session_set, doc: The session id must not be zero., require: session_id != 0, broken_by: {session_id: 0}}
      - {id: token_present, doc: The resume token must not be empty., require: resume_token_bytes != 0, broken_by: {resume_token_bytes: 0}}

messages:
  SessionPatch:
    doc: Changes the settings of an open session. The body may hold a profile's own patch. It would block the session on a Rust server that does not wait for it, so only a Go server gets it, or one that is said to expect it.
    spec: {from: design/v1-preview1 §9}
    code: 0x03
    family: connection
    from: [client]
    metadata: SessionPatchMetadata
    methods: {session: Patch}
    go_only: true
    tail: free

  SessionPatchAck:
    doc: Answers a patch. The body may hold a profile's own settings.
    spec: {from: design/v1-preview1 §9}
    code: 0x04
    family: connection
    from: [server]
    metadata: SessionPatchAckMetadata
    methods: {server_session: SendSessionPatchAck}
    answers:
      message: SessionPatch
      refusal:
        when: ack_status == PatchStatusRejected
        error: ErrPatchRejected
        doc: The server rejected the whole patch.
        shows: [reject_reason, rejected_patch_mask]
    tail: free

  SessionOpen:
    doc: Opens or resumes a session.
    spec: {from: design/v1-preview3 §7.1A}
    code: 0x07
    family: connection
    from: [client]
    metadata: SessionOpenMetadata
    for_connection: true
    tolerates: [longer_metadata]
    rules:
      - id: resume_allowed
        doc: A resume token needs the allow_resume flag.
        require: resume_token_bytes == 0 || session_flags & SessionAllowResume != 0
        broken_by: {resume_token_bytes: 24, requested_session_id: 1}
      - id: resume_names_session
        doc: A resume token needs the id of the session to resume.
        require: resume_token_bytes == 0 || requested_session_id != 0
        broken_by: {resume_token_bytes: 24, session_flags: [allow_resume]}

  SessionOpenAck:
    doc: Answers the oldest unanswered SESSION_OPEN. The body holds the resume token, or the text of a refusal.
    spec: {from: design/v1-preview3 §7.1A}
    code: 0x08
    family: connection
    from: [server]
    metadata: SessionOpenAckMetadata
    for_connection: true
    tail: free
    tolerates: [longer_metadata]

  SessionClose:
    doc: Ends a session for good.
    spec: {from: design/v1-preview3 §7.1C}
    code: 0x09
    family: connection
    from: [client]
    metadata: SessionCloseMetadata
    tolerates: [longer_metadata, body]

  SessionCloseAck:
    doc: Answers a close. Only the status closed finishes it.
    spec: {from: design/v1-preview3 §7.1C}
    code: 0x0a
    family: connection
    from: [server]
    metadata: SessionCloseAckMetadata
    for_connection: true
    tolerates: [longer_metadata, body]
