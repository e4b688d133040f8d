"""Tells the work for a request that its client has gone, and ends it if it changes nothing."""

from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import TypeVar

import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request

from wirebroker.host.signal import Condition, Signal

T = TypeVar("T")

# A client that has closed only its sending side looks the same, and still wants its reply.
_GRACE_S = 1


async def while_connected(
    request: Request, work: Callable[[Condition], Awaitable[T]], *, may_cancel: bool = True
) -> T:
    """`work` is told of a disconnect, so that it stops waiting. Soon after, it is cancelled."""
    is_gone, changed = False, Signal()

    async def watch() -> None:
        nonlocal is_gone
        while (await request.receive())["type"] != "http.disconnect":
            pass
        is_gone = True
        changed.fire()
        if may_cancel:
            tasks.cancel_scope.deadline = trio.current_time() + _GRACE_S

    failure: Exception = HTTPException(HTTPStatus.REQUEST_TIMEOUT, "The client has disconnected.")
    async with trio.open_nursery() as tasks:
        tasks.start_soon(watch)
        try:
            return await work(Condition(lambda: is_gone, [changed]))
        except Exception as error:  # The nursery would wrap it in a group, which no handler takes.
            failure = error
        finally:
            tasks.cancel_scope.cancel()
    raise failure
