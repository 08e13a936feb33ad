"""What the benchmark's Python processes share: their job, and the bodies of its workload."""

import json
import os
import struct
import sys
import threading
from dataclasses import dataclass

TOKEN_SIZE = 16


def pattern(size: int) -> bytes:
    """Returns the same bytes as measure.Pattern in Go."""
    return (bytes(range(251)) * (size // 251 + 1))[:size]


@dataclass(frozen=True)
class Job:
    address: str
    in_flight: int
    connections: int
    request: bytes
    tokens: list[bytes]
    result: bytes
    warmup_seconds: float
    seconds: float


def read_job() -> Job:
    """Reads the JSON form of the Go type job."""
    job = json.loads(os.environ["NNRP_BENCH_JOB"])
    work, plan = job["Workload"], job["Plan"]
    order = struct.pack("<III", work["Partials"], 0, work["Result"])  # as engineRequest in Go
    return Job(
        address=job["Address"],
        in_flight=work["InFlight"],
        connections=max(work["Connections"], 1),
        request=order + pattern(work["Size"])[len(order) :],
        tokens=[bytes([number % 256]) * TOKEN_SIZE for number in range(1, work["Partials"] + 1)],
        result=pattern(work["Result"]),
        warmup_seconds=plan["Warmup"] / 1e9,
        seconds=plan["Duration"] / 1e9,
    )


def check_request(job: Job, request: bytes) -> None:
    if len(request) != len(job.request):
        raise ValueError(f"a request has {len(request)} bytes, not {len(job.request)}")


def announce(address: str) -> None:
    """Prints a server's address, and has the process end when its standard input closes."""

    def wait() -> None:
        sys.stdin.read()
        os._exit(0)  # threads that wait inside a runtime would hold up an orderly exit

    print(address, flush=True)
    threading.Thread(target=wait).start()
