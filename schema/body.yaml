# yaml-language-server: $schema=./nnrp.schema.json

# The blocks inside the body of a submit or a result. The runtime delivers bodies without parsing them.

constants:
  TokenDeltaSchemaID: {value: 0x1001, doc: The id of the standard schema for streamed tokens.}
  TokenDeltaSchemaVersion: {value: 3, doc: The version of the standard schema for streamed tokens.}
  TokenDeltaSchemaHash: {value: 0x6e6e7270746f6b33, doc: The digest of the standard schema for streamed tokens.}
  BodyAlignment: {value: 8, doc: "The boundary, in bytes, to which inline objects and tensor sections are padded."}

enums:
  TensorDType:
    doc: The type of a tensor's elements.
    type: u8
    prefix: DType
    open: true
    values: {fp16: 0, fp32: 1, fp8_e4m3: 2, fp8_e5m2: 3, int8: 4, uint8: 5, int16: 6, uint16: 7}

  TensorLayout:
    doc: The order of a tensor's axes.
    type: u8
    prefix: Layout
    open: true
    values: {nhwc: 0, nchw: 1}

  ScalePolicy:
    doc: The way quantized elements map to real values.
    type: u8
    prefix: Scale
    open: true
    values: {none: 0, linear: 1, zero_point: 2}

  StreamSemantics:
    doc: The way a payload combines with those before it.
    type: u16
    prefix: Stream
    open: true
    values:
      unspecified: 0
      snapshot: {value: 1, doc: It replaces them.}
      append: {value: 2, doc: "It extends them, as token deltas do."}

flags:
  SectionFlags:
    doc: The optional parts of a tensor section.
    type: u16
    prefix: Section
    values:
      mixed_codec: {value: 0x1, doc: A table gives each tile's codec.}
      fixed_stride: {value: 0x2, doc: Every tile is padded to one length.}

  DescriptorFlags:
    doc: The traits of a typed payload.
    spec: design/v1-preview3 §9.2A
    type: u8
    prefix: Descriptor
    values: {terminal: 0x1, partial: 0x2, schema_override: 0x4, profile_hint_present: 0x8}

  ExtensionFlags:
    doc: The traits of an extension frame.
    spec: design/v1-preview2 §7.4
    type: u16
    prefix: Extension
    values:
      critical: {value: 0x1, doc: A receiver that does not know the extension must not skip it.}

  SchemaFlags:
    doc: The traits of a payload schema.
    spec: design/v1-preview3 §9.3
    type: u16
    prefix: Schema
    values: {breaking_change: 0x1, compatible_update: 0x2, dependency_bound: 0x4, body_schema_present: 0x8}

structs:
  BodyRegionPrelude:
    doc: The start of a structured body. It gives the lengths of the six regions that follow, in order.
    spec: design/v1-preview2 §7.1
    size: 32
    fields:
      - {name: inline_object_bytes, at: 0, type: u32, doc: Bytes of inline objects.}
      - {name: object_reference_bytes, at: 4, type: u32, doc: Bytes of references to cached objects.}
      - {name: typed_payload_descriptor_bytes, at: 8, type: u32, doc: Bytes of typed payload descriptors.}
      - {name: typed_payload_frame_bytes, at: 12, type: u32, doc: Bytes of typed payloads.}
      - {name: extension_descriptor_bytes, at: 16, type: u32, doc: Bytes of extension descriptors.}
      - {name: extension_payload_bytes, at: 20, type: u32, doc: Bytes of extension payloads.}
      - {at: 24, reserved: 8}
    examples:
      - {object_reference_bytes: 48, typed_payload_descriptor_bytes: 24, extension_descriptor_bytes: 16}
    rules:
      - id: whole_references
        doc: The reference region must hold whole blocks.
        require: object_reference_bytes % ObjectReferenceBlockSize == 0
        broken_by: {object_reference_bytes: 16}
        spec: design/v1-preview2 §7.2
      - id: whole_descriptors
        doc: The descriptor region must hold whole descriptors.
        require: typed_payload_descriptor_bytes % TypedPayloadDescriptorSize == 0
        broken_by: {typed_payload_descriptor_bytes: 16}
        spec: design/v1-preview2 §7.1
      - id: whole_extensions
        doc: The extension descriptor region must hold whole descriptors.
        require: extension_descriptor_bytes % ExtensionFrameDescriptorSize == 0
        broken_by: {extension_descriptor_bytes: 24}
        spec: design/v1-preview2 §7.1

  InlineObjectBlockHeader:
    doc: The start of one inline object. The object follows, then padding.
    spec: design/v1-preview2 §7.2
    size: 16
    fields:
      - {name: object_kind, at: 0, type: CacheObjectKind, stored: u16, doc: What the object is.}
      - {name: object_flags, at: 2, type: u16, const: 0}
      - {name: profile_id, at: 4, type: ProfileID, doc: The profile that defines it.}
      - {at: 6, reserved: 2}
      - {name: object_bytes, at: 8, type: u32, doc: "Its length, without padding."}
      - {at: 12, reserved: 4}
    examples:
      - {object_kind: camera_block}

  ObjectReferenceBlock:
    doc: Stands in for a cached object.
    spec: protocol/v1/cache-and-lease, Object Reference Block; design/v1-preview2 §7.2
    size: 24
    fields:
      - {name: object_kind, at: 0, type: CacheObjectKind, stored: u16, doc: What the object is.}
      - {name: ref_flags, at: 2, type: u16, const: 0}
      - {name: cache_namespace, at: 4, type: u32, doc: The namespace of the key.}
      - {name: cache_key_hi, at: 8, type: u64, doc: The high half of the key.}
      - {name: cache_key_lo, at: 16, type: u64, doc: The low half of the key.}
    examples:
      - {object_kind: camera_block}

  TensorSectionDescriptor:
    doc: The start of one tensor section. Its codec table, length table and tiles follow.
    spec: design/v1-preview1 §12.1
    size: 32
    fields:
      - {name: role_id, at: 0, type: u16, doc: What the section means to the model. Sections come in rising order of it.}
      - {name: codec_id, at: 2, type: u8, doc: The tiles' codec; 0 is raw.}
      - {name: dtype_id, at: 3, type: TensorDType, doc: The type of the elements.}
      - {name: layout_id, at: 4, type: TensorLayout, doc: The order of the axes.}
      - {name: scale_policy, at: 5, type: ScalePolicy, doc: How quantized elements are scaled.}
      - {name: section_flags, at: 6, type: SectionFlags, doc: The optional parts present.}
      - {name: element_count_per_tile, at: 8, type: u32, doc: How many elements a tile holds.}
      - {name: codec_table_bytes, at: 12, type: u32, doc: "One byte for each tile, or 0."}
      - {name: length_table_bytes, at: 16, type: u32, doc: Four bytes for each tile.}
      - {name: payload_bytes, at: 20, type: u32, doc: Bytes of tiles.}
      - {name: payload_stride_bytes, at: 24, type: u32, doc: "The padded length of a tile, or 0."}
      - {at: 28, reserved: 4}
    examples:
      - {length_table_bytes: 4}
      - {section_flags: [mixed_codec, fixed_stride], codec_table_bytes: 2, length_table_bytes: 8, payload_stride_bytes: 16}
    rules:
      - id: codec_table_flagged
        doc: A codec table and the mixed_codec flag go together.
        require: (codec_table_bytes != 0) == (section_flags & SectionMixedCodec != 0)
        broken_by: {codec_table_bytes: 1}
      - id: stride_flagged
        doc: A stride and the fixed_stride flag go together.
        require: (payload_stride_bytes != 0) == (section_flags & SectionFixedStride != 0)
        broken_by: {payload_stride_bytes: 8}
      - id: whole_lengths
        doc: The length table must hold whole 32-bit entries.
        require: length_table_bytes % 4 == 0
        broken_by: {length_table_bytes: 6}
        spec: design/v1-preview1 §12.3

  TypedPayloadDescriptor:
    doc: Describes and locates one typed payload, such as a chunk of tokens.
    spec: design/v1-preview3 §9.2A
    size: 24
    fields:
      - {name: profile_id, at: 0, type: ProfileID, doc: The profile that defines it.}
      - {name: payload_kind, at: 2, type: PayloadKind, stored: u8, doc: What it is.}
      - {name: descriptor_flags, at: 3, type: DescriptorFlags, doc: Its traits.}
      - {name: schema_id, at: 4, type: u32, doc: The schema that it follows.}
      - {name: schema_version, at: 8, type: u32, doc: That schema's version.}
      - {name: stream_semantics, at: 12, type: StreamSemantics, doc: How it combines with earlier payloads.}
      - {at: 14, reserved: 2}
      - {name: offset, at: 16, type: u32, doc: Its start within the payload region.}
      - {name: length, at: 20, type: u32, doc: Its length in bytes.}
    examples:
      - {profile_id: token, payload_kind: token_chunk}

  ExtensionFrameDescriptor:
    doc: Describes and locates one extension payload.
    spec: design/v1-preview2 §7.4
    size: 16
    fields:
      - {name: extension_kind, at: 0, type: u16, doc: What it is.}
      - {name: extension_flags, at: 2, type: ExtensionFlags, doc: Its traits.}
      - {name: profile_id, at: 4, type: ProfileID, doc: The profile that defines it.}
      - {at: 6, reserved: 2}
      - {name: payload_offset, at: 8, type: u32, doc: Its start within the extension payload region.}
      - {name: payload_length, at: 12, type: u32, doc: Its length in bytes.}

  SchemaDescriptorHeader:
    doc: The start of a payload schema's description.
    spec: design/v1-preview3 §9.3
    size: 32
    fields:
      - {name: schema_id, at: 0, type: u32, doc: The schema's id.}
      - {name: schema_version, at: 4, type: u32, doc: Its version.}
      - {name: profile_id, at: 8, type: ProfileID, doc: The profile that it belongs to.}
      - {name: schema_flags, at: 10, type: SchemaFlags, doc: Its traits.}
      - {name: min_version_major, at: 12, type: u8, doc: The oldest protocol version it suits.}
      - {name: max_version_major, at: 13, type: u8, doc: The newest protocol version it suits.}
      - {at: 14, reserved: 2}
      - {name: body_bytes, at: 16, type: u32, doc: Bytes of description that follow.}
      - {name: dependency_count, at: 20, type: u16, doc: How many other schemas and objects it needs.}
      - {name: default_stream_semantics, at: 22, type: StreamSemantics, doc: How its payloads combine by default.}
      - {name: schema_hash, at: 24, type: u64, doc: A digest of the description.}
