"""Declares, changes, refers to and releases an object on the server at ADDRESS, whose handler answers with object 7."""

import asyncio
import sys

from nnrp import client
from nnrp.core import PayloadKind, TransportPolicy
from nnrp.runtime import ObjectDeltaMetadata, ObjectDescriptorMetadata, ObjectReferenceMetadata, ObjectReleaseMetadata

OBJECT, SIZE, REPLACES_REGION, REGION_PRESENT, CLIENT, SERVER = 7, 20, 1, 4, 1, 2


def request(number):
    frame = client.TypedPayloadInputFrame(0, PayloadKind.OPAQUE_BYTES, b"look")
    identity = client.SubmitIdentity(operation_id=number, frame_id=number)
    return client.SubmitRequest.typed_payload(client.TypedPayloadSubmitInput(identity, client.SubmitPolicy(), (frame,)))


def reference(operation, version, length):
    return ObjectReferenceMetadata(OBJECT, operation, version, 0, length, REGION_PRESENT, 0)


async def main(address):
    options = client.NativeClientOptions(address, transport_policy=TransportPolicy.FORCE_TCP)
    with client.connect_native_client_connection(options) as connection:
        session = await connection.open_session()
        session.declare_object(ObjectDescriptorMetadata(OBJECT, 7, CLIENT, SERVER, 0, SIZE, 0, 0, 0, 0, 0))
        for version in range(1, SIZE + 1):
            change = session.patch_object if version % 2 else session.send_object_delta
            change(ObjectDeltaMetadata(OBJECT, version, version - 1, 1, 1, REPLACES_REGION, 0), bytes([version]))
            if version % 3:  # the reference follows its submit
                operation = session.submit_operation(request(version))
                session.reference_object(reference(version, version, version))
            else:  # it is for the next submit
                session.reference_object(reference(0, version, version))
                operation = session.submit_operation(request(version))
            event = connection.poll_result(session, operation, timeout_ms=60000).event.as_runtime()
            assert bytes(event.tail.body) == bytes(range(1, version + 1)), event

        session.release_object(ObjectReleaseMetadata(OBJECT, 0, 0, CLIENT, 0, 0))
        session.reference_object(reference(0, 0, 1))
        event = connection.submit_and_poll_result(session, request(SIZE + 1), timeout_ms=60000).event
        assert "object 7: it was never declared, or it has been released" in repr(event), event


asyncio.run(main(sys.argv[1]))
