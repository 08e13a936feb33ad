# yaml-language-server: $schema=./nnrp.schema.json

# Setting up, probing, moving and ending a connection.

enums:
  TransportID:
    doc: A carrier of packets.
    spec: design/v1-preview2 §10.1
    type: u32
    prefix: Transport
    values: {unspecified: 0, quic: 1, tcp: 2, ipc: 3, websocket: 4}

  TransportPolicy:
    doc: The way a client chooses among carriers. A preference only breaks ties. A forced carrier has no fallback.
    type: u8
    prefix: Policy
    values:
      auto: 0
      prefer_quic: 1
      prefer_tcp: 2
      prefer_ipc: 3
      prefer_websocket: 4
      force_quic: 5
      force_tcp: 6
      force_ipc: 7
      force_websocket: 8

structs:
  ClientHelloMetadata:
    doc: Lists what a client can do.
    spec: design/v1-preview1 §6.2.1
    size: 64
    fields:
      - {name: min_version_major, at: 0, type: u8, doc: The oldest version it speaks.}
      - {name: max_version_major, at: 1, type: u8, doc: The newest version it speaks.}
      - {name: supported_wire_format_bitmap, at: 2, type: u16, doc: Format n is bit n.}
      - {name: supported_profile_bitmap, at: 4, type: u32, bitmap_of: ProfileID, doc: Profile n is bit n-1.}
      - {name: supported_payload_kind_bitmap, at: 8, type: PayloadKindBitmap, open: true, doc: The payloads it handles.}
      - {name: supported_codec_bitmap, at: 12, type: u32, doc: The codecs it handles.}
      - {name: supported_compression_bitmap, at: 16, type: u32, doc: The compressions it handles.}
      - {name: supported_dtype_bitmap, at: 20, type: u32, doc: The tensor element types it handles.}
      - {name: supported_layout_bitmap, at: 24, type: u32, doc: The tensor layouts it handles.}
      - {name: cache_digest_bitmap, at: 28, type: u16, doc: The digests it can key a cache by.}
      - {name: cache_object_bitmap, at: 30, type: u16, bitmap_of: CacheObjectKind, doc: Cache object kind n is bit n-1.}
      - {name: cache_namespace_count, at: 32, type: u16, doc: How many cache namespaces it wants.}
      - {name: max_lane_count, at: 34, type: u16, doc: How many views it may use.}
      - {name: max_cache_entries, at: 36, type: u32, doc: How many objects it may cache.}
      - {name: max_cache_bytes, at: 40, type: u32, doc: How many bytes it may cache.}
      - {name: target_cadence_x100, at: 44, type: u16, doc: "Submits per second, times 100."}
      - {name: latency_budget_ms, at: 46, type: u16, doc: The latency it aims for.}
      - {name: quality_tier, at: 48, type: u16, doc: The quality it asks for.}
      - {name: degrade_policy, at: 50, type: u16, doc: How quality may fall under load.}
      - {name: requested_session_id, at: 52, type: u32, doc: "A session id it would like, or 0."}
      - {name: auth_bytes, at: 56, type: u32, doc: Bytes of credentials in the body.}
      - {name: control_extension_bytes, at: 60, type: u32, doc: Bytes of extensions in the body.}
    examples:
      - {min_version_major: 1, max_version_major: 1, supported_wire_format_bitmap: 1, supported_profile_bitmap: 3, supported_payload_kind_bitmap: [token_chunk]}
    rules:
      - id: version_offered
        doc: The range of versions must include the current one.
        require: min_version_major <= VersionMajor && max_version_major >= VersionMajor
        broken_by: {min_version_major: 2, max_version_major: 2}
        spec: design/v1-preview1 §15.1
      - id: wire_format_offered
        doc: The current wire format must be offered.
        require: supported_wire_format_bitmap & (1 << WireFormat) != 0
        broken_by: {supported_wire_format_bitmap: 2}
        spec: design/v1-preview1 §6.2.1
      - id: profile_offered
        doc: At least one profile must be offered.
        require: supported_profile_bitmap != 0
        broken_by: {supported_profile_bitmap: 0}
        spec: design/v1-preview1 §6.2.1
      - id: payload_kind_offered
        doc: At least one payload kind must be offered.
        require: supported_payload_kind_bitmap != 0
        broken_by: {supported_payload_kind_bitmap: 0}
        spec: design/v1-preview1 §6.2.1

  ServerHelloAckMetadata:
    doc: Lists what a server accepted of a hello. Each bitmap is a subset of the one offered.
    spec: design/v1-preview1 §6.3.1
    size: 80
    fields:
      - {name: selected_version_major, at: 0, type: u8, doc: The version in use.}
      - {name: selected_wire_format, at: 1, type: u8, doc: The wire format in use.}
      - {name: auth_status, at: 2, type: u8, doc: The verdict on the credentials; 0 accepts them.}
      - {at: 3, reserved: 1}
      - {name: session_id, at: 4, type: u32, doc: "A session id, or 0."}
      - {name: accepted_profile_bitmap, at: 8, type: u32, doc: Profile n is bit n-1.}
      - {name: accepted_payload_kind_bitmap, at: 12, type: PayloadKindBitmap, open: true, doc: The payloads in use.}
      - {name: accepted_codec_bitmap, at: 16, type: u32, doc: The codecs in use.}
      - {name: accepted_compression_bitmap, at: 20, type: u32, doc: The compressions in use.}
      - {name: accepted_dtype_bitmap, at: 24, type: u32, doc: The tensor element types in use.}
      - {name: accepted_layout_bitmap, at: 28, type: u32, doc: The tensor layouts in use.}
      - {name: cache_digest_bitmap, at: 32, type: u32, doc: The cache digests in use.}
      - {name: cache_object_bitmap, at: 36, type: u32, doc: Cache object kind n is bit n-1.}
      - {name: max_cache_entries, at: 40, type: u32, doc: How many objects the server caches.}
      - {name: max_cache_bytes, at: 44, type: u32, doc: How many bytes the server caches.}
      - {name: max_lane_count, at: 48, type: u16, doc: How many views the client may use.}
      - {name: max_concurrent_frames, at: 50, type: u16, doc: How many submits may run at once.}
      - {name: target_cadence_x100, at: 52, type: u16, doc: "Submits per second, times 100."}
      - {name: latency_budget_ms, at: 54, type: u16, doc: The latency the server aims for.}
      - {name: quality_tier, at: 56, type: u16, doc: The quality granted.}
      - {name: degrade_policy, at: 58, type: u16, doc: How quality falls under load.}
      - {name: max_body_bytes, at: 60, type: u32, doc: The largest body the server wants.}
      - {name: token_ttl_ms, at: 64, type: u32, doc: How long the credentials hold.}
      - {name: retry_after_ms, at: 68, type: u32, doc: When a refused client may try again.}
      - {name: control_extension_bytes, at: 72, type: u32, doc: Bytes of extensions in the body.}
      - {name: server_flags, at: 76, type: u32, mask: 0x1, doc: One bit that the release leaves unnamed.}

  ErrorMetadata:
    doc: Reports a failure.
    size: 32
    fields:
      - {name: error_code, at: 0, type: ErrorCode, doc: The cause.}
      - {name: error_scope, at: 4, type: ErrorScope, doc: What failed.}
      - {name: is_fatal, at: 8, type: bool, stored: u32, doc: Whether what failed is beyond use.}
      - {name: retry_after_ms, at: 12, type: u32, doc: How long to wait before trying again.}
      - {name: related_session_id, at: 16, type: u32, doc: "The session concerned, or 0."}
      - {name: related_frame_id, at: 20, type: u32, doc: "The frame concerned, or 0."}
      - {name: related_view_id, at: 24, type: u32, doc: "The view concerned, or 0."}
      - {name: diagnostic_bytes, at: 28, type: u32}
    tail:
      - {name: diagnostic, length: diagnostic_bytes, doc: text that explains the failure}

  TransportProbeMetadata:
    doc: Measures a route.
    spec: design/v1-preview2 §10.3
    size: 16
    fields:
      - {name: probe_id, at: 0, type: u32, doc: Pairs the probe with its ack.}
      - {name: probe_payload_bytes, at: 4, type: u32}
      - {name: client_send_ts_us, at: 8, type: u64, doc: "When it left, on the client's clock."}
    tail:
      - {name: padding, length: probe_payload_bytes, doc: zeros that load the route}

  TransportProbeAckMetadata:
    doc: Answers a probe.
    spec: design/v1-preview2 §10.3
    size: 16
    fields:
      - {name: probe_id, at: 0, type: u32, doc: The probe answered.}
      - {at: 4, reserved: 4}
      - {name: server_recv_ts_us, at: 8, type: u64, doc: "When it arrived, on the server's clock."}

  SessionMigrateMetadata:
    doc: Asks to move a session to another carrier.
    spec: design/v1-preview2 §10.4
    size: 24
    fields:
      - {name: old_transport_id, at: 0, type: TransportID, doc: The carrier it leaves.}
      - {name: new_transport_id, at: 4, type: TransportID, doc: The carrier it moves to.}
      - {name: last_result_frame_id, at: 8, type: u64, doc: The last frame whose result arrived.}
      - {name: client_migrate_ts_us, at: 16, type: u64, doc: "When it asked, on the client's clock."}
    examples:
      - {old_transport_id: tcp, new_transport_id: quic}
    rules:
      - id: old_transport_set
        doc: The old carrier must be named.
        require: old_transport_id != TransportUnspecified
        broken_by: {old_transport_id: unspecified}
        spec: design/v1-preview2 §10.1
      - id: new_transport_set
        doc: The new carrier must be named.
        require: new_transport_id != TransportUnspecified
        broken_by: {new_transport_id: unspecified}
        spec: design/v1-preview2 §10.1

  SessionMigrateAckMetadata:
    doc: Answers a request to move a session.
    spec: design/v1-preview2 §10.4
    size: 24
    fields:
      - {name: accept_code, at: 0, type: u32, doc: The verdict; 0 accepts.}
      - {name: resume_from_frame_id, at: 4, type: u64, doc: The first frame to send again.}
      - {name: grace_window_ms, at: 12, type: u32, doc: How long the old carrier stays usable.}
      - {name: server_migrate_ts_us, at: 16, type: u64, doc: "When it answered, on the server's clock."}

messages:
  ClientHello:
    doc: Opens a connection. The body may hold credentials and extensions, but the Rust server refuses any.
    spec: {from: design/v1-preview1 §9}
    code: 0x01
    family: connection
    from: [client]
    metadata: ClientHelloMetadata
    for_connection: true
    tail: free

  ServerHelloAck:
    doc: Accepts a connection. The body may hold extensions, but the Rust client refuses any.
    spec: {from: design/v1-preview1 §9}
    code: 0x02
    family: connection
    from: [server]
    metadata: ServerHelloAckMetadata
    for_connection: true
    tail: free
    tolerates: [longer_metadata]

  Close:
    doc: Ends the connection. The body may give a reason.
    spec: {from: design/v1-preview1 §9}
    code: 0x05
    family: connection
    from: [client, server]
    tail: free

  Error:
    doc: Reports a failure of the connection, a session or a frame.
    spec: {from: design/v1-preview1 §9}
    code: 0x06
    family: connection
    from: [client, server]
    metadata: ErrorMetadata

  TransportProbe:
    doc: Measures a route. It may come before the hello.
    spec: {from: design/v1-preview2 §10.3}
    code: 0x19
    family: connection
    from: [client]
    metadata: TransportProbeMetadata
    for_connection: true
    tolerates: [longer_metadata]

  TransportProbeAck:
    doc: Answers a probe.
    spec: {from: design/v1-preview2 §10.3}
    code: 0x1a
    family: connection
    from: [server]
    metadata: TransportProbeAckMetadata
    for_connection: true
    tolerates: [longer_metadata, body]

  SessionMigrate:
    doc: Tells the server that the session has moved to another carrier. It moves nothing itself. To move a session, resume it on a new connection. It would block the session on a Rust server that does not wait for it, so only a Go server gets it, or one that is said to expect it.
    spec: {from: design/v1-preview2 §10.4}
    code: 0x1b
    family: connection
    from: [client]
    metadata: SessionMigrateMetadata
    methods: {session: Migrate}
    go_only: true
    tolerates: [body]

  SessionMigrateAck:
    doc: Answers a request to move a session.
    spec: {from: design/v1-preview2 §10.4}
    code: 0x1c
    family: connection
    from: [server]
    metadata: SessionMigrateAckMetadata
    methods: {server_session: SendSessionMigrateAck}
    answers:
      message: SessionMigrate
      refusal: {when: accept_code != 0, error: ErrMigrateRejected, doc: The server would not move the session.}
    tolerates: [body]

  Ping:
    doc: Asks for a PONG. It is unsafe as a keepalive, since it blocks the session on a Rust server that does not expect it.
    spec: {from: design/v1-preview1 §9}
    code: 0x20
    family: connection
    from: [client, server]
    go_only: true

  Pong:
    doc: Answers a PING.
    spec: {from: design/v1-preview1 §9}
    code: 0x21
    family: connection
    from: [client, server]
    go_only: true
    answers: {message: Ping}
