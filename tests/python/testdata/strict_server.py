"""An echo server on the authors' Python SDK that closes a session at its first failed poll, as their vLLM adapter does.

It works on one request at a time. It prints its address, and serves until standard input closes.
"""

import asyncio
import os
import sys
import threading
import time

from nnrp.core import MessageType, PayloadKind, ResultFlags, ResultPushMetadata, TransportPolicy
from nnrp.native import NativeWouldBlockError
from nnrp.server import NativeServerBootstrapOptions, NativeServerProviderRoute, listen_native_server

RESULT = ResultPushMetadata(
    status_code=0, result_flags=ResultFlags(0), section_count=0, tile_count=0, active_profile_id=2, reserved0=0,
    inference_ms=0, queue_ms=0, server_total_ms=0, reserved1=0, tile_base_id=0, tile_index_bytes=0,
    payload_kind_bitmap=PayloadKind.OPAQUE_BYTES,
)


def answer(submit):
    if submit.tail.body == b"budget":
        return str(submit.metadata.value.latency_budget_ms).encode()
    time.sleep(0.002)
    return submit.tail.body


def serve(session):
    try:
        while True:
            event = session.poll_event(timeout_ms=1000)
            if event is None:
                continue
            if operation := event.as_submit():
                asyncio.run(operation.send_result(RESULT, answer(operation.submit)))
            elif (runtime := event.as_runtime()) and runtime.header.message_type is MessageType.SESSION_CLOSE:
                return
    except Exception as error:
        print("closing a session:", repr(error), file=sys.stderr)
    finally:
        session.close()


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
