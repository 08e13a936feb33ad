# yaml-language-server: $schema=./nnrp.schema.json

# The part of the Rust runtime's C ABI that the ffi package binds. Offsets are those of 64-bit platforms.

spellings: [ABI, SDK, DER, API, IO]

abi:
  crate: nnrp_ffi
  type_prefix: Nnrp
  function_prefix: nnrp_

  constants:
    Major: {value: 4, native: NNRP_FFI_ABI_MAJOR, doc: The major version that a library must have.}
    Minor: {value: 4, native: NNRP_FFI_ABI_MINOR, doc: The lowest minor version that a library may have.}

  enums:
    Code:
      doc: The kind of a call's outcome.
      type: u32
      native: NnrpFfiStatusCode
      values:
        ok: {value: 0, doc: The call succeeded.}
        invalid_argument: {value: 1, doc: An argument is wrong.}
        invalid_handle: {value: 2, doc: A handle names nothing.}
        invalid_state: {value: 3, doc: The call does not fit the state of things.}
        protocol_error: {value: 4, doc: "A message breaks the protocol, or the peer refused."}
        would_block: {value: 5, doc: The time ran out.}
        callback_rejected: {value: 6, doc: A callback refused an event.}
        internal_error: {value: 0xffff, doc: Anything else.}
    Detail:
      doc: The cause of a failure. The many codes that only number an argument check have no name.
      type: u32
      values:
        unsupported: {value: 104, doc: "A setting is unsupported, a packet is too long, or there is no ticket."}
        closed_or_unexpected: {value: 105, doc: "The connection is lost, or one message was rejected. Nothing tells which."}
        io: {value: 106, doc: "The socket or its TLS failed, as when a connection is refused."}
        session_rejected: {value: 108, doc: The peer refused a session.}
    Family:
      doc: The layer that failed. Only those that the binding tells apart are named.
      type: u32
      native: NnrpErrorFamily
      values:
        lifecycle: {value: 5, doc: "A rule between a packet's fields, or the state of an operation."}
        control: {value: 7, doc: "A field of a control, or a capability that Rust does not know."}
    HandleKind:
      doc: The kind of thing that a handle names.
      type: u32
      native: NnrpHandleKind
      values:
        invalid: {value: 0, doc: Nothing.}
        connection: {value: 1, doc: A client.}
        session: {value: 2, doc: A session.}
        operation: {value: 3, doc: An operation.}
        buffer: {value: 5, doc: Bytes that the library holds.}
        transport_connection: {value: 10, doc: A carrier connection.}
        transport_security_config: {value: 12, doc: TLS settings.}
    Slot:
      doc: A set of carriers.
      type: u32
      native_prefix: NNRP_TRANSPORT_SLOT_
      values:
        quic: {value: 0x1, doc: QUIC.}
        tcp: {value: 0x2, doc: "TCP, with or without TLS."}
        ipc: {value: 0x4, doc: Unix sockets.}
        websocket: {value: 0x8, doc: "WebSocket, with or without TLS."}
    Feature:
      doc: A set of groups of calls. Only those that the binding needs are named.
      type: u64
      native_prefix: NNRP_RUNTIME_FEATURE_
      values:
        client_api: {value: 0x2, doc: Clients and sessions.}
        batch_polling: {value: 0x200, doc: Waiting for a session's events.}
        buffer_handles: {value: 0x1000, doc: Buffers that the caller releases.}
        executable_resume: {value: 0x2000, doc: Resuming from a ticket.}
        preview4_control_events: {value: 0x20000, doc: Controls as events.}
        preview4_object_cache_events: {value: 0x40000, doc: Object and cache messages as events.}
        preview4_runtime_frame_send: {value: 0x80000, doc: "Sending controls, object and cache messages."}
        transport_framed_io: {value: 0x100000, doc: Carrier connections.}

  structs:
    ProtocolVersion:
      doc: The version of the wire protocol that a library speaks.
      size: 2
      fields:
        - {name: major, at: 0, type: u8, doc: The major version.}
        - {name: wire_format, at: 1, type: u8, doc: The wire format within it.}
    RuntimeCapabilities:
      doc: The versions, carriers and features of a library.
      size: 40
      fields:
        - {name: abi_major, at: 0, type: u16, doc: Changes when old callers break.}
        - {name: abi_minor, at: 2, type: u16, doc: Rises when something is added.}
        - {name: abi_patch, at: 4, type: u16, doc: Rises with a fix.}
        - {name: reserved0, at: 6, type: u16, doc: Zero.}
        - {name: protocol_version, at: 8, type: ProtocolVersion, doc: What it speaks on the wire.}
        - {name: sdk_major, at: 10, type: u16, doc: The release's first number.}
        - {name: sdk_minor, at: 12, type: u16, doc: Its second number.}
        - {name: sdk_patch, at: 14, type: u16, doc: Its third number.}
        - {name: sdk_preview, at: 16, type: u16, doc: Its preview number.}
        - {name: sdk_revision, at: 18, type: u16, doc: Its revision within the preview.}
        - {name: reserved1, at: 20, type: u16, doc: Zero.}
        - {name: transport_slots, at: 24, type: Slot, doc: The carriers that are linked in.}
        - {name: feature_flags, at: 32, type: Feature, doc: The groups of calls that work.}
    Status:
      doc: The outcome of a call. It carries no text.
      native: NnrpFfiStatus
      size: 16
      fields:
        - {name: status_code, at: 0, type: Code, doc: The kind of outcome.}
        - {name: error_family, at: 4, type: Family, doc: The layer that failed.}
        - {name: protocol_error_code, at: 8, type: u32, doc: "The peer's code, for a refused session."}
        - {name: detail_code, at: 12, type: Detail, doc: Narrows the kind down.}
    Diagnostic:
      doc: The things that an event concerns.
      native: NnrpFfiDiagnostic
      size: 48
      fields:
        - {name: status, at: 0, type: Status, doc: Unused by a client.}
        - {name: related_connection_id, at: 16, type: u64, doc: The connection handle's id.}
        - {name: related_session_id, at: 24, type: u32, doc: The session's id on the wire.}
        - {name: related_operation_id, at: 32, type: u64, doc: "The operation, or 0."}
        - {name: related_frame_id, at: 40, type: u32, doc: "The frame, or 0."}
    Handle:
      doc: A name for something that the library owns. It means nothing to another library.
      size: 24
      fields:
        - {name: kind, at: 0, type: HandleKind, doc: What it names.}
        - {name: id, at: 8, type: u64, doc: Unique within the kind.}
        - {name: generation, at: 16, type: u32, doc: Tells apart the uses of one id.}
        - {name: flags, at: 20, type: u32, doc: The library's own.}
    BufferView:
      doc: A run of bytes that is borrowed.
      size: 16
      fields:
        - {name: ptr, at: 0, points_to: u8, doc: The first byte.}
        - {name: len, at: 8, type: usize, doc: The number of bytes.}
    U32Slice:
      doc: A run of numbers that is borrowed.
      size: 16
      fields:
        - {name: ptr, at: 0, points_to: u32, doc: The first number.}
        - {name: len, at: 8, type: usize, doc: How many there are.}
    TransportClientSecurityConfigRequest:
      doc: The trust that a client places in a server.
      size: 40
      fields:
        - {name: transport_id, at: 0, type: u32, doc: The carrier.}
        - {name: flags, at: 4, type: u32, doc: Zero.}
        - {name: server_name, at: 8, type: BufferView, doc: The name that the certificate must have.}
        - {name: trusted_certificate_der, at: 24, type: BufferView, doc: The only root.}
    TransportOpenRequest:
      doc: A request to dial a carrier.
      size: 64
      fields:
        - {name: transport_id, at: 0, type: u32, doc: The carrier.}
        - {name: flags, at: 4, type: u32, doc: Zero.}
        - {name: endpoint, at: 8, type: BufferView, doc: The locator.}
        - {name: config, at: 24, type: Handle, doc: "The security configuration, or none."}
        - {name: max_packet_bytes, at: 48, type: u64, doc: The longest packet in either direction; 0 means 64 MiB.}
        - {name: timeout_ms, at: 56, type: u32, doc: The time limit; 0 means 30 s.}
        - {name: reserved0, at: 60, type: u32, doc: Zero.}
    TransportWriteBatchRequest:
      doc: A request to write whole packets to a carrier.
      size: 40
      fields:
        - {name: connection, at: 0, type: Handle, doc: The carrier connection.}
        - {name: frames, at: 24, points_to: BufferView, doc: The packets.}
        - {name: frame_count, at: 32, type: u32, doc: How many there are.}
        - {name: flags, at: 36, type: u32, doc: Zero.}
    TransportReadBatchRequest:
      doc: A request to read whole packets from a carrier.
      size: 40
      fields:
        - {name: connection, at: 0, type: Handle, doc: The carrier connection.}
        - {name: max_frames, at: 24, type: u32, doc: "The most to read. Above 1, a timeout loses packets."}
        - {name: timeout_ms, at: 28, type: u32, doc: The time limit; 0 means 30 s.}
        - {name: max_bytes, at: 32, type: u64, doc: The most bytes to read; 0 means 64 MiB.}
    TransportFrameBatch:
      doc: The packets read from a carrier, each after its length as a u32.
      size: 48
      fields:
        - {name: payload_owner, at: 0, type: Handle, doc: The buffer to release.}
        - {name: payload, at: 24, type: BufferView, doc: The lengths and packets.}
        - {name: frame_count, at: 40, type: u32, doc: How many packets there are.}
        - {name: reserved0, at: 44, type: u32, doc: Zero.}
    ClientConnectRequest:
      doc: A request to put a client on a carrier connection.
      size: 40
      fields:
        - {name: connection_id, at: 0, type: u64, doc: "An id for the new handle, which the caller chooses."}
        - {name: generation, at: 8, type: u32, doc: Not zero.}
        - {name: reserved0, at: 12, type: u32, doc: Zero.}
        - {name: transport_connection, at: 16, type: Handle, doc: Consumed if the call succeeds.}
    SessionOpenRequest:
      doc: A request to open a session.
      takes: SessionOpenMetadata
      size: 88
      fields:
        - {name: connection, at: 0, type: Handle, doc: The client.}
        - {name: requested_session_id, at: 24, type: u32, wire: requested_session_id, doc: "The wire id, or 0 for the server's choice."}
        - {name: session_handle_id, at: 32, type: u64, doc: "An id for the new handle, which the caller chooses."}
        - {name: generation, at: 40, type: u32, doc: Not zero.}
        - {name: profile_id, at: 44, type: u16, wire: profile_id, doc: The profile.}
        - {name: priority_class, at: 46, type: u8, wire: priority_class, doc: The scheduling class.}
        - {name: allow_resume, at: 47, type: u8, doc: 1 asks for a ticket.}
        - {name: schema_id, at: 48, type: u32, wire: schema_id, doc: The payload schema.}
        - {name: schema_version, at: 52, type: u32, wire: schema_version, doc: Its version.}
        - {name: default_deadline_ms, at: 56, type: u32, wire: default_deadline_ms, doc: How long operations should take.}
        - {name: max_in_flight_operations, at: 60, type: u16, wire: max_in_flight_operations, doc: Not zero.}
        - {name: reserved0, at: 62, type: u16, doc: Zero.}
        - {name: lease_ttl_hint_ms, at: 64, type: u32, wire: lease_ttl_hint_ms, doc: How long cache leases should last.}
        - {name: resume_token_bytes, at: 68, type: u32, doc: The longest token to accept; 0 means any.}
        - {name: cache_hints, at: 72, type: U32Slice, doc: The cache object kinds for the hello.}
    SessionResumeRequest:
      doc: A request to take a session up again.
      size: 104
      fields:
        - {name: open, at: 0, type: SessionOpenRequest, doc: The settings.}
        - {name: recovery_ticket, at: 88, type: BufferView, doc: The ticket in NRTK form.}
    SessionRecoveryOutcome:
      doc: The result of a resume.
      size: 8
      fields:
        - {name: outcome_code, at: 0, type: u32, doc: Always the code for resumed.}
        - {name: resume_window_ms, at: 4, type: u32, doc: How long the next ticket lasts.}
    SubmitRequest:
      doc: A FRAME_SUBMIT to send.
      takes: [Header, FrameSubmitMetadata]
      size: 72
      fields:
        - {name: session, at: 0, type: Handle, doc: The session.}
        - {name: operation_id, at: 24, type: u64, wire: operation_id, doc: The operation.}
        - {name: frame_id, at: 32, type: u32, wire: frame_id, doc: Above every earlier one.}
        - {name: header_flags, at: 36, type: u32, wire: flags, doc: The delivery hints.}
        - {name: view_id, at: 40, type: u16, wire: view_id, doc: The view.}
        - {name: route_id, at: 42, type: u16, wire: route_id, doc: The route.}
        - {name: trace_id, at: 48, type: u64, wire: trace_id, doc: The trace.}
        - {name: payload, at: 56, type: BufferView, doc: "The metadata, then the body."}
    ClientCancelRequest:
      doc: A FRAME_CANCEL to send.
      takes: Header
      size: 32
      fields:
        - {name: session, at: 0, type: Handle, doc: The session.}
        - {name: frame_id, at: 24, type: u32, wire: frame_id, doc: The frame to cancel.}
    RuntimeFrameSendRequest:
      doc: A control, object or cache message to send.
      takes: Header
      size: 48
      fields:
        - {name: handle, at: 0, type: Handle, doc: The session.}
        - {name: message_type, at: 24, type: u32, wire: type, doc: The type.}
        - {name: frame_id, at: 28, type: u32, wire: frame_id, doc: "The operation's frame, or 0."}
        - {name: payload, at: 32, type: BufferView, doc: "The metadata, then the tail."}
    RoleEventPollRequest:
      doc: A request to wait for events.
      size: 40
      fields:
        - {name: scope, at: 0, type: Handle, doc: The session.}
        - {name: max_events, at: 24, type: u32, doc: The most to return; 0 means 16.}
        - {name: timeout_ms, at: 28, type: u32, doc: The wait for the first; 0 means 30 s.}
        - {name: flags, at: 32, type: u32, doc: Zero.}
        - {name: reserved0, at: 36, type: u32, doc: Zero.}
    RuntimeFrameHeader:
      doc: The header of the packet behind an event.
      gives: Header
      size: 32
      fields:
        - {name: present, at: 0, type: u8, doc: "0 for a lifecycle event, which has no packet."}
        - {name: version_major, at: 1, type: u8, doc: The major version.}
        - {name: wire_format, at: 2, type: u8, doc: The wire format.}
        - {name: message_type, at: 3, type: u8, wire: type, doc: The type.}
        - {name: flags, at: 4, type: u32, wire: flags, doc: The delivery hints.}
        - {name: session_id, at: 8, type: u32, wire: session_id, doc: The session.}
        - {name: frame_id, at: 12, type: u32, wire: frame_id, doc: The frame.}
        - {name: view_id, at: 16, type: u16, wire: view_id, doc: The view.}
        - {name: route_id, at: 18, type: u16, wire: route_id, doc: The route.}
        - {name: trace_id, at: 24, type: u64, wire: trace_id, doc: The trace.}
    Event:
      doc: A packet received, or the local end of an operation.
      size: 200
      fields:
        - {name: kind, at: 0, type: u32, doc: Coarser than the message type.}
        - {name: header, at: 8, type: RuntimeFrameHeader, doc: The packet's header.}
        - {name: connection, at: 40, type: Handle, doc: The client.}
        - {name: session, at: 64, type: Handle, doc: The session.}
        - {name: operation, at: 88, type: Handle, doc: "The operation, or none."}
        - {name: payload_owner, at: 112, type: Handle, doc: "The buffer to release, or none."}
        - {name: payload, at: 136, type: BufferView, doc: "The metadata, then the tail."}
        - {name: diagnostic, at: 152, type: Diagnostic, doc: What the event concerns.}

  functions:
    runtime_capabilities:
      doc: Describes the library.
      returns: RuntimeCapabilities
    buffer_release:
      doc: Frees the bytes of an event, a ticket or a batch.
      params:
        - {name: buffer, type: Handle}
      returns: Status
    transport_client_security_config_create:
      doc: Stores TLS settings, which may be closed once the carrier is connected.
      private: true
      params:
        - {name: request, type: TransportClientSecurityConfigRequest}
        - {name: config, out: Handle}
      returns: Status
    transport_connect:
      doc: Dials a carrier.
      private: true
      params:
        - {name: request, type: TransportOpenRequest}
        - {name: connection, out: Handle}
      returns: Status
    transport_write_batch:
      doc: Writes packets to a carrier that no client has taken.
      private: true
      params:
        - {name: request, type: TransportWriteBatchRequest}
      returns: Status
    transport_read_batch:
      doc: Reads packets from a carrier that no client has taken.
      private: true
      params:
        - {name: request, type: TransportReadBatchRequest}
        - {name: batch, out: TransportFrameBatch}
      returns: Status
    transport_close:
      doc: Frees a carrier connection or a security configuration.
      private: true
      params:
        - {name: handle, type: Handle}
      returns: Status
    client_connect:
      doc: Puts a client on a carrier. The hello leaves only with the first open.
      params:
        - {name: request, type: ClientConnectRequest}
        - {name: connection, out: Handle}
      returns: Status
    client_open_session:
      doc: Opens a session, and waits up to 30 s for the ack.
      params:
        - {name: request, type: SessionOpenRequest}
        - {name: session, out: Handle}
      returns: Status
    client_resume_session:
      doc: Resumes a session, and waits up to 30 s for the ack.
      params:
        - {name: request, type: SessionResumeRequest}
        - {name: session, out: Handle}
        - {name: outcome, out: SessionRecoveryOutcome}
      returns: Status
    session_id:
      doc: Gives a session's id on the wire.
      params:
        - {name: session, type: Handle}
        - {name: id, out: u32}
      returns: Status
    client_session_recovery_ticket:
      doc: Gives a session's ticket, and fails if it has none.
      params:
        - {name: session, type: Handle}
        - {name: owner, out: Handle}
        - {name: ticket, out: BufferView}
      returns: Status
    client_submit:
      doc: Sends a request. The operation's handle lasts until its terminal message or the session's end.
      params:
        - {name: request, type: SubmitRequest}
        - {name: operation, out: Handle}
      returns: Status
    client_cancel:
      doc: Sends FRAME_CANCEL and queues a lifecycle event.
      params:
        - {name: request, type: ClientCancelRequest}
      returns: Status
    runtime_frame_send:
      doc: Sends a control, object or cache message.
      params:
        - {name: request, type: RuntimeFrameSendRequest}
      returns: Status
    client_await_events:
      doc: Waits for events. Every other call on the session waits meanwhile.
      params:
        - {name: request, type: RoleEventPollRequest}
        - {name: events, out: Event}
        - {name: capacity, type: usize}
        - {name: count, out: usize}
      returns: Status
    client_close:
      doc: Closes one session, and waits up to 30 s for the ack. On failure the handle stays.
      params:
        - {name: session, type: Handle}
      returns: Status
    client_close_connection:
      doc: Frees a client and its sessions without a word to the peer.
      params:
        - {name: connection, type: Handle}
      returns: Status
