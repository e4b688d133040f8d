"""Ends the work for a request whose client has gone, if that work changes nothing."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import TypeVar

import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request

from wirebroker.host.signal import Condition, Signal

T = TypeVar("T")

HAS_CLOSED = "has_closed"  # In a connection's ASGI state: a `trio.Event`.
# A client that has closed only its sending side looks the same, and still wants its reply.
_GRACE_S = 1


async def while_connected(request: Request, work: Callable[[Condition], Awaitable[T]]) -> T:
    """`work` is told of a disconnect, so that it stops waiting. Soon after, it is cancelled."""
    is_gone, changed = False, Signal()

    async def notice(disconnect: Callable[[], Awaitable[None]]) -> None:
        nonlocal is_gone
        await disconnect()
        is_gone = True
        changed.fire()
        tasks.cancel_scope.deadline = trio.current_time() + _GRACE_S

    async def end_of_request() -> None:
        """HTTP/2 can cancel one request and keep its connection."""
        with suppress(trio.EndOfChannel):
            while (await request.receive())["type"] != "http.disconnect":
                pass

    failure: Exception = HTTPException(HTTPStatus.REQUEST_TIMEOUT, "The client has disconnected.")
    async with trio.open_nursery() as tasks:
        tasks.start_soon(notice, request.scope["state"][HAS_CLOSED].wait)
        tasks.start_soon(notice, end_of_request)
        try:
            return await work(Condition(lambda: is_gone, [changed]))
        except Exception as error:  # The nursery would wrap it in a group, which no handler takes.
            failure = error
        finally:
            tasks.cancel_scope.cancel()
    raise failure
