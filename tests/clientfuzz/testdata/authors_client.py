"""The authors' Python client, as a command for `nnrp fuzz --client`."""
import asyncio
import os
import sys

from nnrp.client import (
    NativeClientOptions,
    SubmitIdentity,
    SubmitPolicy,
    SubmitRequest,
    TokenChunk,
    TokenSubmitInput,
    connect_native_client_connection,
)
from nnrp.core import MessageType
from nnrp.native import NativeArtifactError, NativeRuntimeError

DROPS = (MessageType.RESULT_DROP, MessageType.RESULT_DROP_REASON)


async def call(session, number: int) -> None:
    identity = SubmitIdentity(operation_id=number, frame_id=number)
    session.submit(SubmitRequest.token(TokenSubmitInput(identity, SubmitPolicy(), (TokenChunk(b"hello"),))))
    while True:
        event = await session.next_event()
        header = getattr(event, "header", None)
        if header is None:
            sys.exit(f"no result: {event}")
        if header.frame_id == number and header.message_type in DROPS:
            sys.exit("no result: dropped")
        if header.frame_id == number and header.message_type == MessageType.RESULT_PUSH:
            print(event.tail, flush=True)
            return


async def main() -> None:
    with connect_native_client_connection(NativeClientOptions(os.environ["NNRP_ADDRESS"])) as connection:
        session = await connection.open_session()
        await call(session, 1)
        await call(session, 2)


try:
    asyncio.run(main())
except (NativeArtifactError, NativeRuntimeError) as error:
    sys.exit(f"{type(error).__name__}: {error}")
