"""A worker on the authors' Python SDK that admits sessions and submits by the default rules of their vLLM adapter.

It serves 8 sessions, and accepts no other meanwhile. It forgets a session's finished calls only before each poll, and answers
"full" to a submit that finds 4 remembered. A request is the seconds that it takes. It prints its address, and serves until
standard input closes.
"""

import asyncio
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

from nnrp.core import MessageType, PayloadKind, ResultFlags, ResultPushMetadata, TransportPolicy
from nnrp.native import NativeRuntimeError, NativeWouldBlockError
from nnrp.server import NativeServerAcceptOptions, NativeServerBootstrapOptions, NativeServerProviderRoute, listen_native_server

SESSIONS, CALLS, POLL_MS = 8, 4, 100
RESULT = ResultPushMetadata(
    status_code=0, result_flags=ResultFlags(0), section_count=0, tile_count=0, active_profile_id=2, reserved0=0, inference_ms=0,
    queue_ms=0, server_total_ms=0, reserved1=0, tile_base_id=0, tile_index_bytes=0, payload_kind_bitmap=PayloadKind.OPAQUE_BYTES,
)
pollers = ThreadPoolExecutor(SESSIONS + 1)


def blocking(call):
    return asyncio.get_running_loop().run_in_executor(pollers, call)


async def work(operation):
    await asyncio.sleep(float(operation.submit.tail.body))
    await operation.send_result(RESULT, b"done")


async def answer_calls(session):
    calls = []
    while True:
        calls = [call for call in calls if not call.done()]
        try:
            event = await blocking(lambda: session.poll_event(timeout_ms=POLL_MS))
        except NativeWouldBlockError:
            continue
        operation, other = (event.as_submit(), event.as_runtime()) if event else (None, None)
        if operation and len(calls) >= CALLS:
            await operation.send_result(RESULT, b"full")
        elif operation:
            calls.append(asyncio.create_task(work(operation)))
        elif other and other.header.message_type is MessageType.SESSION_CLOSE:
            return


async def serve(session, places):
    try:
        await answer_calls(session)
        await blocking(session.close)
    except NativeRuntimeError:
        pass  # the connection is gone
    finally:
        places.release()


async def main():
    route = NativeServerProviderRoute(provider_endpoint="tcp://127.0.0.1:0")
    with listen_native_server(NativeServerBootstrapOptions("nnrp://127.0.0.1", {"tcp": route}, TransportPolicy.FORCE_TCP)) as server:
        print(server.bound_provider_endpoints["tcp"].uri, flush=True)
        places = asyncio.Semaphore(SESSIONS)
        async with asyncio.TaskGroup() as sessions:
            while await places.acquire():
                try:
                    sessions.create_task(serve(await server.accept(NativeServerAcceptOptions(timeout_ms=POLL_MS)), places))
                except NativeWouldBlockError:
                    places.release()


threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
asyncio.run(main())
