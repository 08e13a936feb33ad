# yaml-language-server: $schema=./nnrp.schema.json

# Objects that peers share by id instead of sending again.

capabilities:
  object.lifecycle: OBJECT_DECLARE, OBJECT_REF and OBJECT_RELEASE.
  object.delta: OBJECT_PATCH and OBJECT_DELTA.
  object.cost: The cost of a declared object.
  object.ownership: The ownership hint of a declared object.

enums:
  RuntimeObjectKind:
    doc: The content of an object.
    spec: profiles/runtime-control/value-registries, Pressure, Cost, Route, Object, And Cache Codes (but for its private range, which only the runtime refuses)
    type: u16
    prefix: Object
    values:
      unspecified: 0
      tensor: 1
      token_block: 2
      image_tile: 3
      feature_map: 4
      tool_result: 5
      trace_segment: 6
      opaque_bytes: 7
      document_chunk: 8
      audio_chunk: 9
      video_chunk: 10
      route_plan: 11
      cache_manifest: 12

  MemoryLocationHint:
    doc: The place where an object lives.
    spec: profiles/runtime-control/value-registries, Pressure, Cost, Route, Object, And Cache Codes (but for its private range, which only the runtime refuses)
    type: u16
    prefix: Location
    values: {unspecified: 0, host_memory: 1, device_memory: 2, shared_memory: 3, remote_memory: 4, mmap_file: 5, object_store: 6}

  OwnershipHint:
    doc: Tells who must free an object.
    spec: profiles/runtime-control/value-registries, Pressure, Cost, Route, Object, And Cache Codes (but for its private range, which only the runtime refuses)
    type: u16
    prefix: Ownership
    values: {unspecified: 0, producer_owned: 1, consumer_owned: 2, session_owned: 3, borrowed: 4, transfer_on_ref: 5, release_on_drop: 6}

  ObjectReleaseReason:
    doc: The reason why an object is let go.
    spec: profiles/runtime-control/value-registries, Pressure, Cost, Route, Object, And Cache Codes (but for its private range, which only the runtime refuses)
    type: u16
    prefix: Release
    values: {completed: 0, cancelled: 1, expired: 2, replaced: 3, invalidated: 4, owner_closed: 5, lease_expired: 6, conformance_injection: 7}

flags:
  ObjectReferenceFlags:
    doc: The terms of a reference.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u32
    prefix: ObjectRef
    values: {borrowed: 0x1, mutable: 0x2, region_present: 0x4}

  ObjectReleaseFlags:
    doc: The effects of a release.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u8
    prefix: Release
    values: {final: 0x1, invalidates_dependents: 0x2}

  ObjectDeltaFlags:
    doc: The traits of a change to an object.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u32
    prefix: Delta
    values: {replaces_region: 0x1, compressed: 0x2, final: 0x4}

structs:
  ObjectDescriptorMetadata:
    doc: Introduces an object.
    spec: profiles/runtime-control/object-cache-frames, Object Descriptor Metadata
    size: 48
    fields:
      - {name: object_id, at: 0, type: u64, doc: The id that later messages use.}
      - {name: object_kind, at: 8, type: RuntimeObjectKind, doc: What it holds.}
      - {name: producer_role, at: 10, type: RuntimeRole, doc: Who makes it.}
      - {name: consumer_role, at: 11, type: RuntimeRole, doc: Who uses it.}
      - {name: session_id, at: 12, type: u32, doc: The session that it belongs to.}
      - {name: byte_size, at: 16, type: u64, doc: Its size.}
      - {name: compute_cost_units, at: 24, type: u32, needs: object.cost, doc: The cost of making it again.}
      - {name: memory_location_hint, at: 28, type: MemoryLocationHint, doc: Where it lives.}
      - {name: ownership_hint, at: 30, type: OwnershipHint, needs: object.ownership, doc: Who must free it.}
      - {name: lifetime_hint_ms, at: 32, type: u32, doc: How long it should be kept.}
      - {name: metadata_bytes, at: 36, type: u32}
      - {at: 40, reserved: 8}
    tail:
      - &metadata {name: metadata, length: metadata_bytes, doc: optional detail in the application's own format}

  ObjectReferenceMetadata:
    doc: Points at an object, or at a region of one.
    spec: profiles/runtime-control/object-cache-frames, Object Reference Metadata
    size: 48
    fields:
      - {name: object_id, at: 0, type: u64, doc: The object.}
      - {name: operation_id, at: 8, type: u64, is: operation, doc: "The operation that uses it, or 0 for the session."}
      - {name: object_version, at: 16, type: u64, doc: The version meant.}
      - {name: offset, at: 24, type: u64, doc: The start of the region.}
      - {name: length, at: 32, type: u64, doc: The length of the region.}
      - {name: flags, at: 40, type: ObjectReferenceFlags, doc: The terms of use.}
      - {name: metadata_bytes, at: 44, type: u32}
    tail: [*metadata]

  ObjectReleaseMetadata:
    doc: Lets go of an object.
    spec: profiles/runtime-control/object-cache-frames, Object Release Metadata
    size: 32
    fields:
      - {name: object_id, at: 0, type: u64, doc: The object.}
      - {name: operation_id, at: 8, type: u64, is: operation, doc: "The operation that held it, or 0 for the session."}
      - {name: release_reason, at: 16, type: ObjectReleaseReason, doc: Why it is let go.}
      - {name: source_role, at: 18, type: RuntimeRole, is: sender, doc: Who lets go.}
      - {name: flags, at: 19, type: ObjectReleaseFlags, doc: What follows from it.}
      - {name: diagnostic_bytes, at: 20, type: u32}
      - {at: 24, reserved: 8}
    tail:
      - {name: diagnostic, length: diagnostic_bytes, doc: optional text that explains why}

  ObjectDeltaMetadata:
    doc: Changes a region of an object.
    spec: profiles/runtime-control/object-cache-frames, Object Delta Metadata
    size: 40
    fields:
      - {name: object_id, at: 0, type: u64, doc: The object.}
      - {name: delta_sequence, at: 8, type: u64, doc: Orders the object's changes.}
      - {name: region_offset, at: 16, type: u64, doc: The start of the region.}
      - {name: region_bytes, at: 24, type: u32, doc: The length of the region.}
      - {name: delta_bytes, at: 28, type: u32}
      - {name: flags, at: 32, type: ObjectDeltaFlags, doc: How the change applies.}
      - {name: metadata_bytes, at: 36, type: u32}
    tail:
      - *metadata
      - {name: delta, length: delta_bytes, doc: the change itself}

messages:
  ObjectDeclare:
    doc: Introduces an object that later messages can refer to.
    code: 0x41
    family: object
    from: [client, server]
    needs: object.lifecycle
    metadata: ObjectDescriptorMetadata
    methods: {session: DeclareObject, server_session: SendObjectDeclare}

  ObjectRef:
    doc: Points at a declared object instead of sending it.
    code: 0x42
    family: object
    from: [client, server]
    needs: object.lifecycle
    metadata: ObjectReferenceMetadata
    methods: {session: ReferenceObject, operation: SendObjectRef, server_session: SendObjectRef}

  ObjectRelease:
    doc: Lets go of an object.
    code: 0x43
    family: object
    from: [client, server]
    needs: object.lifecycle
    metadata: ObjectReleaseMetadata
    methods: {session: ReleaseObject, operation: SendObjectRelease, server_session: SendObjectRelease}

  ObjectPatch:
    doc: Rewrites a region of an object.
    code: 0x44
    family: object
    from: [client, server]
    needs: object.delta
    metadata: ObjectDeltaMetadata
    methods: {session: PatchObject, server_session: SendObjectPatch}

  ObjectDelta:
    doc: Carries the next in a series of changes to an object.
    code: 0x45
    family: object
    from: [client, server]
    needs: object.delta
    metadata: ObjectDeltaMetadata
    methods: {session: SendObjectDelta, server_session: SendObjectDelta}
