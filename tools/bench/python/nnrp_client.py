"""Times the authors' Python client, and prints the figures as JSON.

It takes the cheapest way that their API has: blocking calls with no event loop, and a body that is built once.
It polls for one event at a time, since a batch that is not full waits 1 ms for more.
"""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count

from job import Job, read_job
from nnrp import client
from nnrp.core import MessageType, PayloadKind, TransportPolicy
from nnrp.native import NativeRuntimeSession
from nnrp.runtime import NativeRuntimeEvent

PATIENCE_MS = 30_000


@dataclass
class Call:
    start: float
    tokens: list[bytes]


class Caller:
    """Keeps requests in flight on one session, and checks their answers."""

    def __init__(self, session: NativeRuntimeSession, job: Job) -> None:
        self.session = session
        self.job = job
        self.ids = count(1)
        frames = (client.TypedPayloadInputFrame(0, PayloadKind.OPAQUE_BYTES, b"x"),)
        built = client.TypedPayloadSubmitInput(client.SubmitIdentity(1, 1), client.SubmitPolicy(), frames)
        self.request = replace(client.SubmitRequest.typed_payload(built), body=job.request)

    def submit(self) -> int:
        number = next(self.ids)
        metadata = replace(self.request.metadata, operation_id=number)
        self.session.submit(client.SubmitRequest(number, number, self.request.header, metadata, self.request.body))
        return number

    def next_message(self) -> NativeRuntimeEvent:
        while event := self.session.poll_event(timeout_ms=PATIENCE_MS):
            if isinstance(event, NativeRuntimeEvent):
                return event
        raise TimeoutError("the server does not answer")

    def run(self, end: float) -> list[float]:
        """Returns the latency of each call, of which there is at least one."""
        in_flight = self.job.in_flight // self.job.connections
        latencies: list[float] = []
        running: dict[int, Call] = {}
        now = time.perf_counter()
        while True:
            while len(running) < in_flight and (now < end or not latencies):
                running[self.submit()] = Call(now, [])
            if not running:
                return latencies
            message = self.next_message()
            if message.header.message_type is MessageType.PARTIAL_RESULT:
                running[message.header.frame_id].tokens.append(message.tail.body)
                continue
            call = running.pop(message.header.frame_id)
            if call.tokens != self.job.tokens or message.tail.body != self.job.result:
                raise ValueError("the tokens and the result that came are not what was sent")
            now = time.perf_counter()
            latencies.append(now - call.start)


def open_session(job: Job, connections: ExitStack) -> NativeRuntimeSession:
    options = client.NativeClientOptions(
        "nnrp://127.0.0.1",
        {"tcp": client.NativeClientProviderRoute(job.address)},
        TransportPolicy.FORCE_TCP,
        client.NativeClientSessionOptions(max_in_flight_operations=job.in_flight // job.connections),
    )
    connection = connections.enter_context(client.connect_native_client_connection(options))
    return asyncio.run(connection.open_session())


def run_all(callers: list[Caller], seconds: float) -> list[float]:
    end = time.perf_counter() + seconds
    with ThreadPoolExecutor(len(callers)) as threads:
        runs = [threads.submit(caller.run, end) for caller in callers]
    return [latency for run in runs for latency in run.result()]


def main(job: Job) -> None:
    with ExitStack() as connections:
        callers = [Caller(open_session(job, connections), job) for _ in range(job.connections)]
        run_all(callers, job.warmup_seconds)
        start = time.perf_counter()
        latencies = run_all(callers, job.seconds)
        seconds = time.perf_counter() - start
    latencies.sort()
    ops = len(latencies)
    p50, p99 = latencies[ops // 2], latencies[ops * 99 // 100]
    print(json.dumps({"ops": ops, "seconds": seconds, "p50_us": p50 * 1e6, "p99_us": p99 * 1e6}))


main(read_job())
