# The structs whose layout differs between nnrp-core 1.0.0-preview.4.0 and 4.26, as 4.0 has them.
# Each replaces the struct of its name in schema/, and takes its enums from there.
structs:
  CachePutMetadata:
    doc: Stores an object.
    size: 32
    fields:
      - &namespace {name: cache_namespace, at: 0, type: u32}
      - &key_hi {name: cache_key_hi, at: 4, type: u32}
      - &key_lo {name: cache_key_lo, at: 8, type: u32}
      - {name: object_kind, at: 12, type: CacheObjectKind}
      - {name: ttl_ms, at: 16, type: u32}
      - {name: object_bytes, at: 20, type: u32}
      - {name: codec_bitmap, at: 24, type: u32}
      - {name: flags, at: 28, type: CachePutFlags}
    tail: [{name: object, length: object_bytes, doc: the object}]
    examples: [{object_kind: camera_block}]

  CacheAckMetadata:
    doc: Answers a put.
    size: 28
    fields:
      - *namespace
      - *key_hi
      - *key_lo
      - {name: status, at: 12, type: CacheAckStatus}
      - {name: accepted_ttl_ms, at: 16, type: u32}
      - {name: max_object_bytes, at: 20, type: u32}
      - {name: detail_code, at: 24, type: u32}

  CacheInvalidateMetadata:
    doc: Removes objects.
    size: 20
    fields:
      - {name: invalidate_scope, at: 0, type: CacheInvalidateScope}
      - {name: cache_namespace, at: 4, type: u32}
      - {name: cache_key_hi, at: 8, type: u32}
      - {name: cache_key_lo, at: 12, type: u32}
      - {name: reason_code, at: 16, type: u32}

  CacheReferenceMetadata:
    doc: Points at a cached object.
    size: 48
    fields:
      - {name: cache_key_hi, at: 0, type: u64}
      - {name: cache_key_lo, at: 8, type: u64}
      - {name: profile_id, at: 16, type: ProfileID}
      - {name: reuse_scope, at: 18, type: CacheReuseScope}
      - {name: lease_id, at: 20, type: u64}
      - {name: producer_trace_id, at: 28, type: u64}
      - {name: expiration_hint_ms, at: 36, type: u32}
      - {name: metadata_bytes, at: 40, type: u32}
      - {name: flags, at: 44, type: CacheReferenceFlags}
    tail: [{name: metadata, length: metadata_bytes, doc: detail}]

  CacheMissMetadata:
    doc: Reports a miss.
    size: 32
    fields:
      - {name: cache_key_hi, at: 0, type: u64}
      - {name: cache_key_lo, at: 8, type: u64}
      - {name: miss_reason, at: 16, type: CacheMissReason}
      - {name: profile_id, at: 18, type: ProfileID}
      - {name: diagnostic_bytes, at: 20, type: u32}
      - {at: 24, reserved: 8}
    tail: [{name: diagnostic, length: diagnostic_bytes, doc: text}]

  ObjectReferenceBlock:
    doc: Stands in for a cached object.
    size: 16
    fields:
      - {name: object_kind, at: 0, type: CacheObjectKind, stored: u16}
      - {name: ref_flags, at: 2, type: u16, const: 0}
      - {name: cache_namespace, at: 4, type: u32}
      - {name: cache_key_hi, at: 8, type: u32}
      - {name: cache_key_lo, at: 12, type: u32}
    examples: [{object_kind: camera_block}]

  # Its text is the same in both releases, but its first rule follows the size of ObjectReferenceBlock.
  BodyRegionPrelude:
    doc: The start of a body.
    size: 32
    fields:
      - {name: inline_object_bytes, at: 0, type: u32}
      - {name: object_reference_bytes, at: 4, type: u32}
      - {name: typed_payload_descriptor_bytes, at: 8, type: u32}
      - {name: typed_payload_frame_bytes, at: 12, type: u32}
      - {name: extension_descriptor_bytes, at: 16, type: u32}
      - {name: extension_payload_bytes, at: 20, type: u32}
      - {name: body_flags, at: 24, type: u32, const: 0}
      - {at: 28, reserved: 4}
    rules:
      - {id: whole_references, require: object_reference_bytes % ObjectReferenceBlockSize == 0, broken_by: {object_reference_bytes: 1}}
      - {id: whole_descriptors, require: typed_payload_descriptor_bytes % 24 == 0, broken_by: {typed_payload_descriptor_bytes: 1}}
      - {id: whole_extensions, require: extension_descriptor_bytes % 16 == 0, broken_by: {extension_descriptor_bytes: 1}}

  TypedPayloadDescriptor:
    doc: Locates a payload.
    size: 24
    fields:
      - {name: profile_id, at: 0, type: ProfileID}
      - {name: descriptor_flags, at: 2, type: u16, mask: 0xf}
      - {name: schema_id, at: 4, type: u32}
      - {name: schema_version, at: 8, type: u32}
      - {name: stream_semantics, at: 12, type: StreamSemantics}
      - {at: 14, reserved: 2}
      - {name: offset, at: 16, type: u32}
      - {name: length, at: 20, type: u32}

  FrameSubmitMetadata:
    doc: Describes a request.
    size: 72
    fields:
      - {name: src_width, at: 0, type: u16}
      - {name: src_height, at: 2, type: u16}
      - {name: tile_width, at: 4, type: u16}
      - {name: tile_height, at: 6, type: u16}
      - {name: tile_count, at: 8, type: u16}
      - {name: section_count, at: 10, type: u16}
      - {name: frame_class, at: 12, type: FrameClass}
      - {name: input_profile, at: 13, type: InputProfile}
      - {name: tile_index_mode, at: 14, type: TileIndexMode}
      - {at: 15, reserved: 1}
      - {name: latency_budget_ms, at: 16, type: u16}
      - {name: target_fps_x100, at: 18, type: u16}
      - {name: retry_of_frame, at: 20, type: u32}
      - {name: tile_base_id, at: 24, type: u32}
      - {name: camera_bytes, at: 28, type: u32}
      # 4.0 also requires bytes 36-39 to be zero, as part of the reserved word at 32.
      - {at: 32, reserved: 4}
      - {name: tile_index_bytes, at: 36, type: u32}
      - {at: 40, reserved: 12}
      - {name: submit_mode, at: 52, type: SubmitMode}
      - {name: budget_policy, at: 53, type: BudgetPolicy}
      - {name: loss_tolerance_policy, at: 54, type: LossTolerancePolicy, open: true}
      - {at: 55, reserved: 1}
      - {name: object_ref_mask, at: 56, type: ObjectRefMask, open: true}
      - {name: dependency_frame_id, at: 60, type: u32}
      - {name: payload_kind_bitmap, at: 64, type: PayloadKindBitmap}
      - {name: payload_frame_count, at: 68, type: u16}
      - {at: 70, reserved: 2}
    rules:
      - id: tiles_need_tensor
        require: >-
          payload_kind_bitmap & PayloadTensor != 0 ||
          src_width == 0 && src_height == 0 && tile_width == 0 && tile_height == 0 && tile_count == 0 && section_count == 0 &&
          tile_base_id == 0 && camera_bytes == 0 && tile_index_bytes == 0 && input_profile == 0
        broken_by: {tile_count: 1}
