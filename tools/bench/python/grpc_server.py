"""A grpcio server of raw bytes on a pool of threads, which does the same work as nnrp_server.py."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import grpc
from job import Job, announce, check_request, read_job


def main(job: Job) -> None:
    def call(request: bytes, _context: object) -> bytes:
        check_request(job, request)
        return job.result

    def generate(request: bytes, context: object) -> Iterator[bytes]:
        yield from job.tokens
        yield call(request, context)

    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        "Call": grpc.unary_unary_rpc_method_handler(call),
        "Generate": grpc.unary_stream_rpc_method_handler(generate),
    }
    server = grpc.server(ThreadPoolExecutor(), [grpc.method_handlers_generic_handler("bench.Engine", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    announce(f"tcp://127.0.0.1:{port}")
    server.wait_for_termination()


main(read_job())
