# yaml-language-server: $schema=./nnrp.schema.json

# Content that a peer keeps under a 128-bit key.

capabilities:
  cache.reference: CACHE_REFERENCE, CACHE_MISS and CACHE_INVALIDATE.

enums:
  CacheObjectKind:
    doc: The content of a cached object.
    spec: design/v1-preview2 §6.4
    type: u32
    prefix: Cache
    values:
      camera_block: 1
      tile_index_block: 2
      tensor_section_table: 3
      codec_table: 4
      reusable_result_object: 5
      payload_layout_template: 6
      prompt_segment: 7
      tool_schema: 8
      structured_event_schema: 9

  CacheAckStatus:
    doc: The answer to a CACHE_PUT.
    type: u32
    prefix: CacheAck
    values: {accepted: 0, rejected: 1, replaced: 2}

  CacheInvalidateScope:
    doc: The reach of an invalidation.
    spec: design/v1-preview2 §6.4
    type: u32
    prefix: Invalidate
    values: {whole_session: 0, namespace: 1, object_kind: 2, object_key: 3}

  CacheReuseScope:
    doc: The bounds within which a cached object may be reused.
    spec: profiles/runtime-control/value-registries, Pressure, Cost, Route, Object, And Cache Codes (but for its private range, which only the runtime refuses)
    type: u16
    prefix: Reuse
    values: {operation: 0, session: 1, connection: 2, global: 3, tenant: 4, profile: 5}

  CacheMissReason:
    doc: The reason why a cached object could not be used.
    spec: profiles/runtime-control/value-registries, Pressure, Cost, Route, Object, And Cache Codes (but for its private range, which only the runtime refuses)
    type: u16
    prefix: Miss
    values: {unknown: 0, not_found: 1, expired: 2, invalidated: 3, schema_mismatch: 4, producer_unavailable: 5, lease_required: 6, permission_denied: 7}

  CacheLeaseOwnerScope:
    doc: The holder of a cache lease. It never travels on the wire.
    type: u8
    prefix: LeaseOwner
    values: {connection: 0, session: 1, operation: 2}

flags:
  CachePutFlags:
    doc: The terms on which an object is cached.
    type: u32
    prefix: CachePut
    values: {pinned: 0x1, reusable: 0x2}

  CacheReferenceFlags:
    doc: The terms of a reference to a cached object.
    spec: profiles/runtime-control/value-registries, Flag Masks
    type: u32
    prefix: CacheRef
    values: {lease_required: 0x1, body_fallback_present: 0x2}

structs:
  CachePutMetadata:
    doc: Stores an object in the peer's cache.
    spec: protocol/v1/cache-and-lease, Cache Put Metadata
    size: 40
    fields:
      - &namespace {name: cache_namespace, at: 0, type: u32, doc: The namespace of the key.}
      - {name: object_kind, at: 4, type: CacheObjectKind, doc: What the object is.}
      - &key_hi {name: cache_key_hi, at: 8, type: u64, doc: The high half of the key.}
      - &key_lo {name: cache_key_lo, at: 16, type: u64, doc: The low half of the key.}
      - {name: ttl_ms, at: 24, type: u32, doc: How long to keep it.}
      - {name: object_bytes, at: 28, type: u32}
      - {name: codec_bitmap, at: 32, type: u32, doc: The codecs that it uses.}
      - {name: flags, at: 36, type: CachePutFlags, doc: The terms of keeping it.}
    tail:
      - {name: object, length: object_bytes, doc: the object to store}
    examples:
      - {object_kind: prompt_segment}

  CacheAckMetadata:
    doc: Tells whether an object was stored.
    spec: protocol/v1/cache-and-lease, Cache Ack Metadata
    size: 40
    fields:
      - *namespace
      - {name: status, at: 4, type: CacheAckStatus, doc: The verdict.}
      - *key_hi
      - *key_lo
      - {name: accepted_ttl_ms, at: 24, type: u32, doc: How long it will be kept.}
      - {name: max_object_bytes, at: 28, type: u32, doc: The largest object that the cache takes.}
      - {name: detail_code, at: 32, type: u32, doc: More about a refusal.}
      - {at: 36, reserved: 4}

  CacheInvalidateMetadata:
    doc: Removes objects from the peer's cache.
    spec: protocol/v1/cache-and-lease, Cache Invalidate Metadata
    size: 32
    fields:
      - {name: invalidate_scope, at: 0, type: CacheInvalidateScope, doc: How much to remove.}
      - {name: cache_namespace, at: 4, type: u32, doc: The namespace to remove from.}
      - {name: cache_key_hi, at: 8, type: u64, doc: "The high half of the key, or the object kind at that scope."}
      - *key_lo
      - {name: reason_code, at: 24, type: u32, doc: Why they are removed.}
      - {at: 28, reserved: 4}
    examples:
      - {invalidate_scope: object_key, cache_namespace: 1, cache_key_hi: 2, cache_key_lo: 3}
      - {invalidate_scope: object_kind, cache_key_hi: 0xffffffff}
      - {invalidate_scope: namespace, cache_namespace: 1}
      - {invalidate_scope: whole_session}
    rules:
      - id: session_scope
        doc: Invalidating the whole session names no namespace and no key.
        require: invalidate_scope != InvalidateWholeSession || cache_namespace == 0 && cache_key_hi == 0 && cache_key_lo == 0
        broken_by: {invalidate_scope: whole_session}
        spec: protocol/v1/cache-and-lease, Canonical cache identity
      - id: namespace_scope
        doc: Invalidating a namespace names no key.
        require: invalidate_scope != InvalidateNamespace || cache_key_hi == 0 && cache_key_lo == 0
        broken_by: {invalidate_scope: namespace}
        spec: protocol/v1/cache-and-lease, Canonical cache identity
      - id: kind_scope
        doc: Invalidating a kind puts its 32-bit code in the key's high half and zero in the low half.
        require: invalidate_scope != InvalidateObjectKind || cache_key_hi <= 0xffffffff && cache_key_lo == 0
        broken_by: {invalidate_scope: object_kind, cache_key_hi: 0x100000000, cache_key_lo: 0}
        spec: protocol/v1/cache-and-lease, Canonical cache identity

  CacheReferenceMetadata:
    doc: Points at a cached object.
    spec: profiles/runtime-control/object-cache-frames, Cache Reference Metadata
    size: 56
    fields:
      - *namespace
      - &profile {name: profile_id, at: 4, type: ProfileID, doc: The profile that defines the object.}
      - {name: reuse_scope, at: 6, type: CacheReuseScope, doc: Where it may be reused.}
      - *key_hi
      - *key_lo
      - {name: lease_id, at: 24, type: u64, doc: "The lease held on it, or 0."}
      - {name: producer_trace_id, at: 32, type: u64, doc: "The trace that made it, or 0."}
      - {name: expiration_hint_ms, at: 40, type: u32, doc: How long it should stay valid.}
      - {name: metadata_bytes, at: 44, type: u32}
      - {name: flags, at: 48, type: CacheReferenceFlags, doc: The terms of use.}
      - {at: 52, reserved: 4}
    tail:
      - {name: metadata, length: metadata_bytes, doc: optional detail in the application's own format}

  CacheMissMetadata:
    doc: Tells that a cached object could not be used.
    spec: profiles/runtime-control/object-cache-frames, Cache Miss Metadata
    size: 32
    fields:
      - *namespace
      - *profile
      - {name: miss_reason, at: 6, type: CacheMissReason, doc: Why not.}
      - *key_hi
      - *key_lo
      - {name: diagnostic_bytes, at: 24, type: u32}
      - {at: 28, reserved: 4}
    tail:
      - {name: diagnostic, length: diagnostic_bytes, doc: optional text that explains why}

keys:
  CacheKey:
    doc: The name of a cached object within a session.
    fields: {namespace: cache_namespace, hi: cache_key_hi, lo: cache_key_lo}

messages:
  CachePut:
    doc: Stores an object in the peer's cache. It would block the session on a Rust server that does not wait for it, so only a Go server gets it, or one that is said to expect it.
    spec: {from: design/v1-preview1 §9}
    code: 0x14
    family: cache
    from: [client, server]
    metadata: CachePutMetadata
    methods: {session: PutCache}
    go_only: true

  CacheAck:
    doc: Answers a CACHE_PUT.
    spec: {from: design/v1-preview1 §9}
    code: 0x15
    family: cache
    from: [client, server]
    metadata: CacheAckMetadata
    go_only: true
    answers:
      message: CachePut
      by: CacheKey
      refusal:
        when: status == CacheAckRejected
        error: ErrCacheRejected
        doc: The server rejected the cache object.
        shows: [max_object_bytes, {detail_code: ErrorCode}]
    methods: {server_session: SendCacheAck}

  CacheInvalidate:
    doc: Removes objects from the peer's cache.
    spec: {from: design/v1-preview1 §9}
    code: 0x16
    family: cache
    from: [client, server]
    needs: cache.reference
    metadata: CacheInvalidateMetadata
    methods: {session: InvalidateCache, server_session: SendCacheInvalidate}

  CacheReference:
    doc: Points at a cached object. Nothing is looked up on the sender's side.
    code: 0x46
    family: cache
    from: [client, server]
    needs: cache.reference
    metadata: CacheReferenceMetadata
    methods: {session: ReferenceCache, server_session: SendCacheReference}

  CacheMiss:
    doc: Tells the peer that a cached object could not be used.
    code: 0x47
    family: cache
    from: [client, server]
    needs: cache.reference
    metadata: CacheMissMetadata
    methods: {session: ReportCacheMiss, server_session: SendCacheMiss}
