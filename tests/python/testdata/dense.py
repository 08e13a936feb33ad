"""Reads a tensor submit and result with nnrp-py, and builds new ones that hold the numbers reversed."""

import base64
import json
import struct
import sys

from nnrp.core import FrameSubmitMetadata, ResultPushMetadata, TensorDType, packet

FORMATS = {"FP16": "e", "FP32": "f", "INT8": "b", "UINT8": "B", "INT16": "h", "UINT16": "H"}


def read(name, metadata_type, validate):
    metadata = metadata_type.unpack(base64.b64decode(given[name + "Metadata"]))
    body = validate(metadata, base64.b64decode(given[name + "Body"]))
    tensor = packet.unpack_current_tensor_body(body, section_count=metadata.section_count, tile_count=metadata.tile_count)
    (section,) = tensor.sections
    layout = f"<{section.desc.element_count_per_tile}{FORMATS[TensorDType(section.desc.dtype_id).name]}"
    tiles = [struct.unpack(layout, tile) for tile in section.payload_slices()]
    answer[name + "Numbers"] = [number for tile in tiles for number in tile]
    reversed_section = packet.TensorSectionData(
        role_id=1,
        default_codec_id=0,
        dtype_id=section.desc.dtype_id,
        layout_id=section.desc.layout_id,
        tile_payloads=tuple(struct.pack(layout, *tile[::-1]) for tile in tiles[::-1]),
    )
    return metadata, {"session_id": 1, "frame_id": 1, "tile_ids": range(len(tiles)), "sections": [reversed_section]}


def write(name, built):
    answer[name + "Metadata"] = base64.b64encode(built.metadata).decode()
    answer[name + "Body"] = base64.b64encode(built.body).decode()


given, answer = json.load(sys.stdin), {}
submit, parts = read("Request", FrameSubmitMetadata, packet.validate_frame_submit_body)
sizes = {name: getattr(submit, name) for name in ("src_width", "src_height", "tile_width", "tile_height")}
write("Request", packet.build_frame_submit_packet(operation_id=1, **sizes, **parts))
_, parts = read("Result", ResultPushMetadata, packet.validate_result_push_body)
write("Result", packet.build_result_push_packet(**parts))
json.dump(answer, sys.stdout)
