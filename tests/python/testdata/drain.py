"""Submits each argument to the server at the first, and prints the events that come, until the last result."""
import asyncio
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

TERMINALS = (MessageType.RESULT_PUSH, MessageType.RESULT_DROP, MessageType.RESULT_DROP_REASON)


async def main(endpoint: str, prompts: list[str]) -> None:
    with connect_native_client_connection(NativeClientOptions(endpoint)) as connection:
        session = await connection.open_session()
        for number, prompt in enumerate(prompts, 1):
            identity = SubmitIdentity(operation_id=number, frame_id=number)
            session.submit(SubmitRequest.token(TokenSubmitInput(identity, SubmitPolicy(), (TokenChunk(prompt.encode()),))))
            while True:
                event = await session.next_event(timeout=30)
                print(event.header.message_type.name, event.metadata.value, event.tail, flush=True)
                if event.header.message_type in TERMINALS:
                    break
        print("done", flush=True)
        sys.stdin.read()


asyncio.run(main(sys.argv[1], sys.argv[2:]))
