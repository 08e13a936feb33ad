"""Serves a function of named tensors over NNRP, on the authors' Python SDK. It knows nothing of the model."""

import asyncio
import logging
import signal
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

import numpy as np
import safetensors.numpy
from nnrp import server
from nnrp.core import MessageType, PayloadKind, ResultPushMetadata, TransportPolicy, packet
from nnrp.native import NativeRuntimeError, NativeWouldBlockError
from nnrp.native import NativeRuntimeServerOperation as Operation
from nnrp.native import NativeRuntimeServerSession as Session
from nnrp.native import NativeServerEvent as Event
from nnrp.runtime import ResultDropReasonCode as Reason
from nnrp.runtime import ResultDropReasonMetadata, RuntimeRole
from numpy.typing import NDArray

Tensors = dict[str, NDArray[Any]]
# A model is called from several threads. It raises BadRequest for inputs that it does not take.
Model = Callable[[Tensors], Tensors]

# The runtime tells clients this limit, and leaves it to us to enforce.
MAX_IN_FLIGHT = 64
# One poll fails for a stray packet, such as a late cancel. All fail, at once and with the same error, when the client is gone.
MAX_FAILED_POLLS = 1000
# The runtime ends the connection rather than send a packet above 64 MiB.
MAX_RESULT_BYTES = 63 << 20
LONG_WAIT_MS = 3_600_000
# The protocol has no drop reason for a server's own failure. This private one is gen.DropUnnamed in Go.
NO_REASON = 0x8000

log = logging.getLogger(__name__)


class BadRequest(Exception):
    """Its text goes to the client."""


class SessionOver(Exception):
    """The client has closed the session, or is gone."""


def serve(locator: str, model: Model) -> None:
    """Listens on a locator such as tcp://127.0.0.1:4433, prints the one that it got, and serves until the process ends."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or Ctrl-C would wait for every session's poll to time out
    options = server.NativeServerBootstrapOptions(
        "nnrp://localhost",  # only a name: the route says where to listen
        {"tcp": server.NativeServerProviderRoute(locator)},
        TransportPolicy.FORCE_TCP,
        server.NativeServerSessionOptions(max_in_flight_operations=MAX_IN_FLIGHT),
    )
    with server.listen_native_server(options) as listener:
        print(listener.bound_provider_endpoints["tcp"].uri, flush=True)
        while True:
            with suppress(NativeWouldBlockError):
                session = asyncio.run(listener.accept(server.NativeServerAcceptOptions(LONG_WAIT_MS)))
                # The runtime accepts any number of sessions, and a poll blocks, so each gets a thread.
                threading.Thread(target=asyncio.run, args=(serve_session(session, model),), daemon=True).start()


async def serve_session(session: Session, model: Model) -> None:
    """Reads all that has arrived before it runs a request, so that one which was cancelled meanwhile is not run."""
    waiting: dict[int, Operation] = {}
    with suppress(SessionOver), closing(session):
        while True:
            event = poll(session, timeout_ms=1 if waiting else LONG_WAIT_MS)
            try:
                if event is not None:
                    await take(event, waiting)
                elif waiting:
                    oldest = next(iter(waiting))
                    await answer(waiting.pop(oldest), model)
            except NativeRuntimeError as error:
                log.warning("an answer was not sent, as when its request has expired or the client is gone: %s", error)


def poll(session: Session, timeout_ms: int) -> Event | None:
    """Takes one event at a time, since a poll that fails loses the rest of its batch."""
    for _ in range(MAX_FAILED_POLLS):
        with suppress(NativeRuntimeError, ValueError):
            return session.poll_event(timeout_ms=timeout_ms)
    raise SessionOver


async def take(event: Event, waiting: dict[int, Operation]) -> None:
    operation, ended, message = event.as_submit(), event.as_lifecycle(), event.as_runtime()
    if operation and len(waiting) >= MAX_IN_FLIGHT:
        await drop(operation, Reason.BACKPRESSURE, "too many requests in flight")
    elif operation:
        waiting[operation.operation_id] = operation
    elif ended and ended.operation_id in waiting:
        await drop(waiting.pop(ended.operation_id), Reason.PEER_CANCELLED, "cancelled")  # which frees its memory
    elif message and message.header.message_type is MessageType.SESSION_CLOSE:
        raise SessionOver


async def answer(operation: Operation, model: Model) -> None:
    try:
        metadata, body = write_outputs(model(read_inputs(operation)))
    except BadRequest as error:
        await drop(operation, Reason.CAPABILITY_MISMATCH, str(error))
    except Exception:
        log.exception("the model failed")
        await drop(operation, NO_REASON, "the model failed")
    else:
        await operation.send_result(metadata, body)


def read_inputs(operation: Operation) -> Tensors:
    try:
        body = packet.unpack_body(operation.submit.tail.body)
        # This refuses a critical extension, of which the worker knows none.
        packet.unpack_extension_frames(body.extension_descriptor_region, body.extension_payload_region, known_extension_kinds=set())
        return safetensors.numpy.load(bytes(body.typed_payload_frame_region))
    except Exception as error:
        raise BadRequest(f"want one payload of named tensors: {error}") from error


def write_outputs(outputs: Tensors) -> tuple[ResultPushMetadata, bytes]:
    # safetensors takes an array's memory as it lies, which would scramble a transposed or sliced one.
    buffer = safetensors.numpy.save({name: np.asarray(array, order="C") for name, array in outputs.items()})
    if len(buffer) > MAX_RESULT_BYTES:
        raise ValueError(f"the outputs have {len(buffer)} bytes, and a result holds {MAX_RESULT_BYTES}")
    frame = packet.build_typed_payload_frame(PayloadKind.OPAQUE_BYTES, buffer)
    result = packet.build_result_push_typed_payload_packet(session_id=0, frame_id=0, frames=[frame])  # the runtime sets the ids
    return ResultPushMetadata.unpack(result.metadata), result.body


async def drop(operation: Operation, reason: int, diagnostic: str) -> None:
    text = diagnostic.encode()
    metadata = ResultDropReasonMetadata(operation.operation_id, 0, reason, RuntimeRole.SERVER, 0, len(text))
    await operation.send_result_drop(metadata, text)
