# yaml-language-server: $schema=./nnrp.schema.json

# What every packet shares: versions, the header, roles, profiles and the states of an operation.

spellings: [ID, TTL, QUIC, TCP, IPC, WebSocket, DType, FPS, EOS, FP8, FP16, FP32, E4M3, E5M2, NHWC, NCHW, CPU, GPU, NUMA]

constants:
  Release: {text: 1.0.0-preview.4.26, informative: true, doc: The release of the authors' runtime that this schema describes.}
  Magic: {text: NNRP, doc: The first four bytes of every packet.}
  VersionMajor: {value: 1, doc: The protocol's major version.}
  WireFormat: {value: 0, doc: The wire format within the major version.}
  ALPN: {text: nnrp/1, doc: "The TLS application protocol name. The Rust runtime neither offers nor selects it."}
  DefaultPort: {value: 4433, doc: The port of an endpoint that names none.}
  MaxPacketSize: {value: 67108864, doc: "The largest packet that the Rust runtime reads, in bytes, header included."}

flags:
  HeaderFlags:
    doc: The delivery hints of one packet.
    spec: design/v1-preview1 §8
    type: u32
    prefix: Header
    values:
      ack_required: {value: 0x01, doc: The sender wants an acknowledgement.}
      can_drop: {value: 0x02, doc: The packet may be discarded under load.}
      stale: {value: 0x04, doc: The content is out of date.}
      eos: {value: 0x08, doc: The packet ends its stream.}
      retransmit: {value: 0x10, doc: The packet was sent before.}
      keyframe: {value: 0x20, doc: The content depends on no earlier frame.}

enums:
  RuntimeRole:
    doc: The part that a peer plays.
    spec: profiles/runtime-control/value-registries, Role Codes (but for its private range, which only the runtime refuses)
    type: u8
    prefix: Role
    values: {unspecified: 0, client: 1, server: 2, runtime: 3, subagent: 4, tool: 5, scheduler: 6, conformance_runner: 7}

  ProfileID:
    doc: The family of payloads that a session carries. In a profile bitmap, profile n is bit n-1.
    type: u16
    prefix: Profile
    open: true
    values: {unspecified: 0, tensor: 1, token: 2}

  OperationState:
    doc: The place of an operation in its life. It never travels on the wire.
    type: u8
    prefix: Operation
    values:
      accepted: {value: 0, doc: Waiting to run.}
      running: {value: 1, doc: Being worked on.}
      partial: {value: 2, doc: Some output has been sent.}
      waiting_tool: {value: 3, doc: Blocked on a tool.}
      superseded: {value: 4, terminal: dropped, doc: Replaced by another operation.}
      cancelled: {value: 5, terminal: cancelled, doc: Stopped on request.}
      failed: {value: 6, terminal: error, doc: "Aborted, or ended by an error."}
      completed: {value: 7, terminal: success, doc: Finished with a result.}

  ResultTerminalState:
    doc: The outcome of an operation, as its caller sees it. It never travels on the wire.
    type: u8
    prefix: Terminal
    values: {success: 0, cancelled: 1, dropped: 2, error: 3}

  CancelScope:
    doc: The reach of a cancellation. It never travels on the wire.
    type: u8
    values: {operation: 0, subtree: 1, group: 2, session: 3}

  ErrorScope:
    doc: The thing that an error is about.
    spec: design/v1-preview1 §16.1
    type: u32
    values: {connection: 0, session: 1, frame: 2}

  ErrorCode:
    doc: The cause of an ERROR or ERROR_RECOVERABLE.
    type: u32
    prefix: Error
    open: true
    values:
      unsupported_version: 0x01
      auth_failed: 0x02
      invalid_state: 0x03
      malformed_header: 0x04
      malformed_body: 0x05
      unsupported_capability: 0x06
      limit_exceeded: 0x07
      frame_expired: 0x08
      frame_cancelled: 0x09
      cache_miss: 0x0a
      server_busy: 0x0b
      internal: 0x0c
      cache_none: 0x30000
      cache_object_missing: {value: 0x30001, doc: A submit referred to an object that is not cached.}
      cache_lease_expired: 0x30002
      cache_version_mismatch: 0x30003
      cache_dependency_invalid: 0x30004
      cache_schema_mismatch: 0x30005
      schema_none: 0x40000
      schema_unknown: 0x40001
      schema_version_unknown: 0x40002
      schema_hash_conflict: 0x40003
      schema_incompatible: 0x40004
      schema_dependency_missing: 0x40005
      schema_update_rejected: 0x40006

structs:
  Header:
    doc: The start of every packet. The metadata follows it, then the body.
    spec: design/v1-preview1 §8
    size: 40
    fields:
      - {name: magic, at: 0, type: u32, const: Magic}
      - {name: version_major, at: 4, type: u8, const: VersionMajor}
      - {name: wire_format, at: 5, type: u8, const: WireFormat}
      - {name: type, at: 6, type: MessageType, doc: What the packet is.}
      - {name: header_len, at: 7, type: u8, const: HeaderSize}
      - {name: flags, at: 8, type: HeaderFlags, doc: Delivery hints.}
      - {name: meta_len, at: 12, type: u32, doc: Bytes of metadata.}
      - {name: body_len, at: 16, type: u32, doc: Bytes of body.}
      - {name: session_id, at: 20, type: u32, doc: "The session, or 0 for the connection."}
      - {name: frame_id, at: 24, type: u32, doc: "The submit that the packet belongs to, or 0."}
      - {name: view_id, at: 28, type: u16, doc: A lane within the session.}
      - {name: route_id, at: 30, type: u16, doc: A routing label.}
      - {name: trace_id, at: 32, type: u64, doc: "The trace that the packet belongs to, or 0."}
    examples:
      - {type: ping}
