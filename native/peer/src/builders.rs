//! Runs the runtime's request builders on inputs described in JSON.

use std::io;

use anyhow::{bail, Context, Result};
use argh::FromArgs;
use nnrp_core::*;
use nnrp_runtime::*;
use serde::Deserialize;
use serde_json::json;

/// Build a request from each JSON line of standard input, and print its bytes or the refusal.
#[derive(FromArgs)]
#[argh(subcommand, name = "build")]
pub struct Args {}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Request {
    kind: String,
    operation_id: u64,
    policy: Option<Policy>,
    /// Token chunks use only the payload and the flags.
    frames: Vec<Frame>,
    src_width: u16,
    src_height: u16,
    tile_width: u16,
    tile_height: u16,
    tile_ids: Vec<u16>,
    sections: Vec<Section>,
    camera_block: Hex,
    input_profile: u8,
    tile_index_mode: u8,
    tile_base_id: u32,
    camera_ref: Option<Reference>,
    tile_index_ref: Option<Reference>,
    section_table_ref: Option<Reference>,
}

#[derive(Default, Deserialize)]
struct Hex(#[serde(with = "hex")] Vec<u8>);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Policy {
    frame_class: u8,
    latency_budget_ms: u16,
    target_fps_x100: u16,
    retry_of_frame: u32,
    budget_policy: u8,
    loss_tolerance_policy: u8,
    dependency_frame_id: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Frame {
    profile_id: u16,
    payload_kind: u32,
    descriptor_flags: u8,
    schema_id: u32,
    schema_version: u32,
    stream_semantics: u16,
    payload: Hex,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Section {
    role_id: u16,
    default_codec_id: u8,
    dtype_id: u8,
    layout_id: u8,
    scale_policy: u8,
    element_count_per_tile: u32,
    tile_payloads: Vec<Hex>,
    codec_ids: Hex,
    payload_stride_bytes: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Reference {
    object_kind: u32,
    ref_flags: u16,
    cache_namespace: u32,
    cache_key_hi: u64,
    cache_key_lo: u64,
}

pub fn run() -> Result<()> {
    for (index, line) in io::stdin().lines().enumerate() {
        let request =
            serde_json::from_str(&line?).with_context(|| format!("request {}", index + 1))?;
        let answer = match build(request) {
            Ok(built) => json!({
                "metadata": hex::encode(built.metadata.to_bytes()?),
                "body": hex::encode(built.body),
            }),
            Err(error) => json!({"error": error.to_string()}),
        };
        println!("{answer}");
    }
    Ok(())
}

fn build(mut request: Request) -> Result<NnrpSubmitRequest> {
    let operation_id = request.operation_id;
    let identity = NnrpSubmitIdentity { operation_id, frame_id: 1, header: Default::default() };
    let policy = request.policy.take().map(policy).transpose()?.unwrap_or_default();
    Ok(match request.kind.as_str() {
        "token" => {
            let chunks = request.frames.into_iter().map(chunk).collect();
            NnrpSubmitRequest::token(NnrpTokenSubmitInput { identity, policy, chunks })?
        }
        "typed" => {
            let frames = request.frames.into_iter().map(frame).collect::<Result<_>>()?;
            NnrpSubmitRequest::typed_payload(NnrpTypedPayloadSubmitInput {
                identity,
                policy,
                frames,
            })?
        }
        "tensor" => NnrpSubmitRequest::tensor(tensor(request, identity, policy)?)?,
        other => bail!("unknown kind {other:?}: want token, typed or tensor"),
    })
}

fn policy(from: Policy) -> Result<NnrpSubmitPolicy> {
    Ok(NnrpSubmitPolicy {
        frame_class: from.frame_class,
        latency_budget_ms: from.latency_budget_ms,
        target_fps_x100: from.target_fps_x100,
        retry_of_frame: from.retry_of_frame,
        budget_policy: BudgetPolicy::try_from_u8(from.budget_policy)?,
        loss_tolerance_policy: LossTolerancePolicy::try_from_u8(from.loss_tolerance_policy)?,
        dependency_frame_id: from.dependency_frame_id,
    })
}

fn chunk(from: Frame) -> NnrpTokenChunk {
    NnrpTokenChunk { payload: from.payload.0, descriptor_flags: from.descriptor_flags }
}

fn frame(from: Frame) -> Result<NnrpTypedPayloadInputFrame> {
    Ok(NnrpTypedPayloadInputFrame {
        profile_id: from.profile_id,
        payload_kind: PayloadKind::try_from_bit(from.payload_kind)?,
        descriptor_flags: from.descriptor_flags,
        schema_id: from.schema_id,
        schema_version: from.schema_version,
        stream_semantics: from.stream_semantics,
        payload: from.payload.0,
    })
}

fn tensor(
    from: Request,
    identity: NnrpSubmitIdentity,
    policy: NnrpSubmitPolicy,
) -> Result<NnrpTensorSubmitInput> {
    Ok(NnrpTensorSubmitInput {
        identity,
        policy,
        src_width: from.src_width,
        src_height: from.src_height,
        tile_width: from.tile_width,
        tile_height: from.tile_height,
        tile_ids: from.tile_ids,
        sections: from.sections.into_iter().map(section).collect(),
        camera_block: from.camera_block.0,
        input_profile: InputProfile::try_from_u8(from.input_profile)?,
        tile_index_mode: TileIndexMode::try_from_u8(from.tile_index_mode)?,
        tile_base_id: from.tile_base_id,
        references: NnrpSubmitObjectReferences {
            camera: from.camera_ref.map(reference).transpose()?,
            tile_index: from.tile_index_ref.map(reference).transpose()?,
            tensor_section_table: from.section_table_ref.map(reference).transpose()?,
        },
    })
}

fn section(from: Section) -> NnrpTensorSection {
    NnrpTensorSection {
        role_id: from.role_id,
        default_codec_id: from.default_codec_id,
        dtype_id: from.dtype_id,
        layout_id: from.layout_id,
        scale_policy: from.scale_policy,
        element_count_per_tile: from.element_count_per_tile,
        tile_payloads: from.tile_payloads.into_iter().map(|tile| tile.0).collect(),
        codec_ids: from.codec_ids.0,
        payload_stride_bytes: from.payload_stride_bytes,
    }
}

fn reference(from: Reference) -> Result<ObjectReferenceBlock> {
    Ok(ObjectReferenceBlock {
        object_kind: CacheObjectKind::try_from_u32(from.object_kind)?,
        ref_flags: from.ref_flags,
        cache_namespace: from.cache_namespace,
        cache_key_hi: from.cache_key_hi,
        cache_key_lo: from.cache_key_lo,
    })
}
