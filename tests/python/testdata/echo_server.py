"""An echo server on the authors' Python SDK. It prints its address, and serves until standard input closes."""

import asyncio
import os
import sys
import threading

from nnrp.core import MessageType, PayloadKind, ResultFlags, ResultPushMetadata, TransportPolicy
from nnrp.native import NativeRuntimeError, NativeWouldBlockError
from nnrp.server import NativeServerBootstrapOptions, NativeServerProviderRoute, listen_native_server

# A poll fails both for a bad packet, after which the session goes on, and for good once its connection is lost.
MAX_FAILED_POLLS = 20


def result_metadata():
    return ResultPushMetadata(
        status_code=0, result_flags=ResultFlags(0), section_count=0, tile_count=0, active_profile_id=2, reserved0=0,
        inference_ms=0, queue_ms=0, server_total_ms=0, reserved1=0, tile_base_id=0, tile_index_bytes=0,
        payload_kind_bitmap=PayloadKind.OPAQUE_BYTES,
    )


def serve(session):
    failed = 0
    while failed < MAX_FAILED_POLLS:
        try:
            event = session.poll_event(timeout_ms=1000)
            if event is None:
                continue
            failed = 0
            if operation := event.as_submit():
                asyncio.run(operation.send_result(result_metadata(), operation.submit.tail.body))
            elif (runtime := event.as_runtime()) and runtime.header.message_type is MessageType.SESSION_CLOSE:
                return session.close()
        except (NativeRuntimeError, ValueError):
            failed += 1


async def main():
    route = NativeServerProviderRoute(provider_endpoint="tcp://127.0.0.1:0")
    with listen_native_server(NativeServerBootstrapOptions("nnrp://127.0.0.1", {"tcp": route}, TransportPolicy.FORCE_TCP)) as server:
        print(server.bound_provider_endpoints["tcp"].uri, flush=True)
        while True:
            try:
                session = await server.accept()
            except NativeWouldBlockError:
                continue
            threading.Thread(target=serve, args=(session,), daemon=True).start()


threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
asyncio.run(main())
