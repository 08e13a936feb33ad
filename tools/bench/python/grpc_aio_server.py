"""A grpcio server of raw bytes on asyncio, which does the same work as nnrp_server.py."""

import asyncio
from collections.abc import AsyncIterator

import grpc
from job import Job, announce, check_request, read_job


async def main(job: Job) -> None:
    async def call(request: bytes, _context: object) -> bytes:
        check_request(job, request)
        return job.result

    async def generate(request: bytes, _context: object) -> AsyncIterator[bytes]:
        check_request(job, request)
        for token in job.tokens:
            yield token
        yield job.result

    methods: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
        "Call": grpc.unary_unary_rpc_method_handler(call),
        "Generate": grpc.unary_stream_rpc_method_handler(generate),
    }
    server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("bench.Engine", methods)])
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    announce(f"tcp://127.0.0.1:{port}")
    await server.wait_for_termination()


asyncio.run(main(read_job()))
