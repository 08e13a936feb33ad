"""A server on the authors' Python SDK. Its one setting is the number of requests in flight that it allows."""

import asyncio
import threading

from job import Job, announce, check_request, read_job
from nnrp import server
from nnrp.core import MessageType, PayloadKind, ResultFlags, ResultPushMetadata, TransportPolicy
from nnrp.native import NativeRuntimeServerSession
from nnrp.runtime import PartialResultMetadata

RESULT = ResultPushMetadata(
    status_code=0,
    result_flags=ResultFlags.NONE,
    section_count=0,
    tile_count=0,
    active_profile_id=0,
    reserved0=0,
    inference_ms=0,
    queue_ms=0,
    server_total_ms=0,
    reserved1=0,
    tile_base_id=0,
    tile_index_bytes=0,
    payload_kind_bitmap=PayloadKind.OPAQUE_BYTES,
)
PATIENCE_MS = 3_600_000


async def serve(session: NativeRuntimeServerSession, job: Job) -> None:
    """Polls on this thread, for one event at a time. next_event adds a hand-off, and a batch waits 1 ms for more."""
    while event := session.poll_event(timeout_ms=PATIENCE_MS):
        message = event.as_runtime()
        if message and message.header.message_type is MessageType.SESSION_CLOSE:
            break
        operation = event.as_submit()
        if operation is None:
            continue
        check_request(job, operation.submit.tail.body)
        for number, token in enumerate(job.tokens, start=1):
            metadata = PartialResultMetadata(operation.operation_id, number, 0, 0, len(token), 0)
            await operation.send_partial_result(metadata, token)
        await operation.send_result(RESULT, job.result)
    session.close()


async def main(job: Job) -> None:
    in_flight = max(job.in_flight, server.NativeServerSessionOptions().max_in_flight_operations)
    options = server.NativeServerBootstrapOptions(
        "nnrp://127.0.0.1",
        {"tcp": server.NativeServerProviderRoute(job.address)},
        TransportPolicy.FORCE_TCP,
        server.NativeServerSessionOptions(max_in_flight_operations=in_flight),
    )
    with server.listen_native_server(options) as listener:
        announce(listener.bound_provider_endpoints["tcp"].uri)
        while True:
            session = await listener.accept(server.NativeServerAcceptOptions(PATIENCE_MS))
            threading.Thread(target=asyncio.run, args=(serve(session, job),)).start()


asyncio.run(main(read_job()))
