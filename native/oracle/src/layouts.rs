//! Every layout that nnrp-core parses, with the fields it exposes. `.0` unwraps a newtype.
//!
//! `make upstream` deletes from its copy of this list each name that another release lacks.

use crate::{Fields, Layout};

layouts! {
    CommonHeader {
        version_major wire_format message_type header_len flags.0 meta_len body_len session_id
        frame_id view_id route_id trace_id
    }
    SessionOpenMetadata {
        requested_session_id profile_id priority_class session_flags schema_id schema_version
        default_deadline_ms max_in_flight_operations lease_ttl_hint_ms resume_token_bytes auth_bytes
        session_extension_bytes client_session_tag
    }
    SessionOpenAckMetadata {
        session_id accepted_profile_id accepted_priority_class session_status schema_id
        schema_version granted_operation_credit max_in_flight_operations lease_ttl_ms
        resume_window_ms resume_token_bytes session_extension_bytes server_session_tag
        route_scope_id session_error_code session_flags_ack
    }
    SessionCloseMetadata {
        close_reason in_flight_policy drain_timeout_ms last_operation_id session_error_code
        session_close_tag
    }
    SessionCloseAckMetadata { close_status last_operation_id session_error_code }
    ClientHelloMetadata {
        min_version_major max_version_major supported_wire_format_bitmap supported_profile_bitmap
        supported_payload_kind_bitmap supported_codec_bitmap supported_compression_bitmap
        supported_dtype_bitmap supported_layout_bitmap cache_digest_bitmap cache_object_bitmap
        cache_namespace_count max_lane_count max_cache_entries max_cache_bytes target_cadence_x100
        latency_budget_ms quality_tier degrade_policy requested_session_id auth_bytes
        control_extension_bytes
    }
    ServerHelloAckMetadata {
        selected_version_major selected_wire_format auth_status session_id accepted_profile_bitmap
        accepted_payload_kind_bitmap accepted_codec_bitmap accepted_compression_bitmap
        accepted_dtype_bitmap accepted_layout_bitmap cache_digest_bitmap cache_object_bitmap
        max_cache_entries max_cache_bytes max_lane_count max_concurrent_frames target_cadence_x100
        latency_budget_ms quality_tier degrade_policy max_body_bytes token_ttl_ms retry_after_ms
        control_extension_bytes server_flags
    }
    SessionPatchMetadata {
        profile_id patch_mask target_cadence_x100 quality_tier degrade_policy active_lane_mask
        preferred_codec_bitmap preferred_compression_bitmap profile_patch_bytes
    }
    SessionPatchAckMetadata {
        ack_status reject_reason applied_patch_mask rejected_patch_mask retry_after_ms
        effective_profile_id effective_target_cadence_x100 effective_quality_tier
        effective_degrade_policy effective_lane_mask effective_codec_bitmap
        effective_compression_bitmap profile_patch_ack_bytes
    }
    ResultHintMetadata { applied_budget_policy congestion_state reason retry_after_ms }
    ControlRequestMetadata {
        operation_id control_sequence reason_code source_role flags diagnostic_bytes
    }
    SchedulingMetadata {
        operation_id control_sequence priority_class priority_delta deadline_unix_ms flags
    }
    SupersedeMetadata {
        old_operation_id new_operation_id control_sequence drop_reason_code flags diagnostic_bytes
    }
    BudgetMetadata {
        operation_id compute_budget_units memory_budget_bytes bandwidth_budget_bytes token_budget
        flags
    }
    ProgressMetadata { operation_id progress_sequence stage_code percent_x100 object_id body_bytes }
    PartialResultMetadata { operation_id result_sequence object_id delta_sequence body_bytes flags }
    PressureMetadata { scope_id credit_window pressure_level pressure_reason retry_after_ms flags }
    CapabilityMetadata {
        profile_id capability_count cost_model_id preference_rank limit_bytes limit_units body_bytes
        flags
    }
    RouteHintMetadata {
        operation_id route_id executor_class affinity_class deadline_unix_ms body_bytes flags
    }
    TraceContextMetadata { trace_id span_id parent_span_id stage_code flags body_bytes }
    ResultDropReasonMetadata {
        operation_id result_sequence drop_reason_code source_role flags diagnostic_bytes
    }
    RecoverableErrorMetadata {
        error_code error_scope recovery_action source_role flags retry_after_ms related_session_id
        related_frame_id related_view_id diagnostic_bytes
    }
    RetryAfterMetadata {
        scope_id control_sequence retry_after_ms jitter_ms reason_code source_role flags
        diagnostic_bytes
    }
    TransportProbeMetadata { probe_id probe_payload_bytes client_send_ts_us }
    TransportProbeAckMetadata { probe_id server_recv_ts_us }
    SessionMigrateMetadata {
        old_transport_id new_transport_id last_result_frame_id client_migrate_ts_us
    }
    SessionMigrateAckMetadata {
        accept_code resume_from_frame_id grace_window_ms server_migrate_ts_us
    }
    ErrorMetadata {
        error_code error_scope is_fatal retry_after_ms related_session_id related_frame_id
        related_view_id diagnostic_bytes
    }
    FrameSubmitMetadata {
        src_width src_height tile_width tile_height tile_count section_count frame_class
        input_profile tile_index_mode latency_budget_ms target_fps_x100 retry_of_frame tile_base_id
        camera_bytes tile_index_bytes operation_id submit_mode budget_policy.0 loss_tolerance_policy
        object_ref_mask dependency_frame_id payload_kind_bitmap.0 payload_frame_count
    }
    ResultPushMetadata {
        status_code result_flags section_count tile_count active_profile_id inference_ms queue_ms
        server_total_ms tile_base_id tile_index_bytes result_class applied_budget_policy
        reused_frame_id covered_tile_count dropped_tile_count payload_kind_bitmap.0
        payload_frame_count
    }
    BodyRegionPrelude {
        inline_object_bytes object_reference_bytes typed_payload_descriptor_bytes
        typed_payload_frame_bytes extension_descriptor_bytes extension_payload_bytes
    }
    InlineObjectBlockHeader { object_kind object_flags profile_id object_bytes }
    TensorSectionDescriptor {
        role_id codec_id dtype_id layout_id scale_policy section_flags element_count_per_tile
        codec_table_bytes length_table_bytes payload_bytes payload_stride_bytes
    }
    ObjectReferenceBlock { object_kind ref_flags cache_namespace cache_key_hi cache_key_lo }
    FlowUpdateMetadata {
        scope_kind update_reason backpressure_level connection_credit session_credit
        operation_credit operation_id retry_after_ms credit_epoch flow_flags
    }
    CachePutMetadata {
        cache_namespace cache_key_hi cache_key_lo object_kind ttl_ms object_bytes codec_bitmap flags
    }
    CacheAckMetadata {
        cache_namespace cache_key_hi cache_key_lo status accepted_ttl_ms max_object_bytes
        detail_code
    }
    CacheInvalidateMetadata {
        invalidate_scope cache_namespace cache_key_hi cache_key_lo reason_code
    }
    ObjectDescriptorMetadata {
        object_id object_kind producer_role consumer_role session_id byte_size compute_cost_units
        memory_location_hint ownership_hint lifetime_hint_ms metadata_bytes
    }
    ObjectReferenceMetadata {
        object_id operation_id object_version offset length flags metadata_bytes
    }
    ObjectReleaseMetadata {
        object_id operation_id release_reason source_role flags diagnostic_bytes
    }
    ObjectDeltaMetadata {
        object_id delta_sequence region_offset region_bytes delta_bytes flags metadata_bytes
    }
    CacheReferenceMetadata {
        cache_namespace cache_key_hi cache_key_lo profile_id reuse_scope lease_id producer_trace_id
        expiration_hint_ms metadata_bytes flags
    }
    CacheMissMetadata {
        cache_namespace cache_key_hi cache_key_lo miss_reason profile_id diagnostic_bytes
    }
    SchemaDescriptorHeader {
        schema_id schema_version profile_id schema_flags min_version_major max_version_major
        body_bytes dependency_count default_stream_semantics schema_hash
    }
    TypedPayloadDescriptor {
        profile_id payload_kind descriptor_flags schema_id schema_version stream_semantics offset
        length
    }
}
