"""Puts the typed payloads of bodies to the schema registry of the authors' runtime.

Each line of standard input is a body in hex. Each line of output says "bound", or why one of its payloads is not.
"""

import sys

from nnrp import native, schema
from nnrp.core import packet

codec = native.load_native_schema_codec()
standard = (schema.token_delta_schema_descriptor(),)

for line in sys.stdin:
    descriptors = packet.unpack_body(bytes.fromhex(line)).typed_payload_descriptor_region
    assert descriptors
    try:
        for at in range(0, len(descriptors), 24):
            codec.validate_typed_payload_binding(standard, codec.parse_typed_payload_descriptor(bytes(descriptors[at : at + 24])))
        print("bound")
    except native.NativeRuntimeError as error:
        print("refused:", error)
