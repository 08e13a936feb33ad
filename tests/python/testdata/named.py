"""Exchanges named tensors and extension frames with Go, using nnrp-py's runtime and the safetensors package.

`named.py serve` prints its address, and answers two requests. `named.py call ADDRESS` makes one.
"""

import asyncio
import struct
import sys

import numpy as np
import safetensors
import safetensors.numpy
from nnrp import client, server
from nnrp.core import PayloadKind, ResultPushMetadata, TransportPolicy, packet

LABELS = 0xBF00
TYPES = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"]


def payload_of(body):
    (descriptor,) = packet.unpack_typed_payload_descriptors(body.typed_payload_descriptor_region)
    assert descriptor.payload_kind == PayloadKind.OPAQUE_BYTES
    return bytes(body.typed_payload_frame_region)


def describe(buffer):
    """Turns each tensor into text that says what the safetensors package saw. It takes types that NumPy lacks."""
    seen = {name: f"{t['dtype']} {t['shape']} {bytes(t['data']).hex()}" for name, t in safetensors.deserialize(buffer)}
    return safetensors.numpy.save({name: np.frombuffer(text.encode(), np.uint8) for name, text in seen.items()})


async def serve():
    route = server.NativeServerProviderRoute(provider_endpoint="tcp://127.0.0.1:0")
    options = server.NativeServerBootstrapOptions("nnrp://127.0.0.1", {"tcp": route}, TransportPolicy.FORCE_TCP)
    with server.listen_native_server(options) as listening:
        print(listening.bound_provider_endpoints["tcp"].uri, flush=True)
        session = await listening.accept(server.NativeServerAcceptOptions(timeout_ms=60000))
        for answer in (describe, lambda bare: bare):
            operation = await session.receive_submit(timeout=60)
            body = packet.validate_frame_submit_body(operation.submit.metadata.value, operation.submit.tail.body)
            (labels,) = packet.unpack_extension_frames(
                body.extension_descriptor_region, body.extension_payload_region, known_extension_kinds={LABELS}
            )
            assert labels.payload == struct.pack("<HH", 6, 4) + b"tenantacme"
            frame = packet.build_typed_payload_frame(PayloadKind.OPAQUE_BYTES, answer(payload_of(body)))
            result = packet.build_result_push_typed_payload_packet(session_id=1, frame_id=1, frames=[frame])
            await operation.send_result(ResultPushMetadata.unpack(result.metadata), result.body)
        sys.stdin.read()


async def call(address):
    inputs = {name: (np.arange(6) % (2 if name == "bool" else 6)).astype(name).reshape(2, 3) for name in TYPES}
    inputs |= {"scalar": np.array(2.5), "empty": np.zeros((0, 7), np.float32), 'é"\n😀': np.arange(100_000, dtype=np.int32)}
    frame = client.TypedPayloadInputFrame(0, PayloadKind.OPAQUE_BYTES, safetensors.numpy.save(inputs, {"format": "np"}))
    request = client.SubmitRequest.typed_payload(
        client.TypedPayloadSubmitInput(client.SubmitIdentity(operation_id=1, frame_id=1), client.SubmitPolicy(), (frame,))
    )
    options = client.NativeClientOptions(address, transport_policy=TransportPolicy.FORCE_TCP)
    with client.connect_native_client_connection(options) as connection:
        session = await connection.open_session()
        event = connection.submit_and_poll_result(session, request, timeout_ms=60000).event.as_runtime()
    outputs = safetensors.numpy.load(payload_of(packet.validate_result_push_body(event.metadata.value, event.tail.body)))
    assert outputs.keys() == inputs.keys()
    for name, sent in inputs.items():
        np.testing.assert_array_equal(outputs[name], sent, strict=True)


asyncio.run({"serve": serve, "call": call}[sys.argv[1]](*sys.argv[2:]))
