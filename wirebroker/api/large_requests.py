"""A request that names thousands of topics is served in slices, so that others are not held up."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from wirebroker.api.request_context import RequestContext
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.protocol.errors import ApiError

ItemT = TypeVar("ItemT")
ResultT = TypeVar("ResultT")

SLICE_SIZE = 200
_CATCH_UP_TIMEOUT_MS = 1000


async def for_each_slice(
    context: RequestContext, work: Callable[[Sequence[ItemT]], object], items: Sequence[ItemT]
) -> None:
    if len(items) <= SLICE_SIZE:
        work(items)
        return
    for start in range(0, len(items), SLICE_SIZE):
        work(items[start : start + SLICE_SIZE])
        await context.caller.yield_if_due()


async def decide_in_slices(
    context: RequestContext,
    decide: Callable[[Sequence[ItemT], MetadataDelta], list[ResultT]],
    items: Sequence[ItemT],
    refusal: Callable[[ItemT, ApiError], ResultT],
    *,
    dry_run: bool = False,
) -> list[ResultT]:
    """Commit a decision for each slice. If one fails, its items and the later ones are refused."""
    results: list[ResultT] = []
    for start in range(0, len(items), SLICE_SIZE):
        if start and not dry_run:  # Or this broker would apply many slices at once.
            with suppress(ApiError):
                await context.broker.channel.catch_up(_CATCH_UP_TIMEOUT_MS)
        decision = partial(decide, items[start : start + SLICE_SIZE])
        try:
            results += await context.broker.controller.decide(decision, dry_run=dry_run)
        except ApiError as error:
            return results + [refusal(item, error) for item in items[start:]]
    return results


async def decide_by_topic(
    context: RequestContext,
    decide: Callable[[Sequence[ItemT], MetadataDelta], list[ResultT]],
    topics: Sequence[ItemT],
    names: Collection[str],
    refusal: Callable[[ItemT, ApiError], ResultT],
) -> list[ResultT]:
    """For a response with a top-level error, which is raised only if nothing was committed.

    A request with fewer `names` than `topics` is not sliced: a topic's entries affect each other.
    """
    first = SLICE_SIZE if len(names) == len(topics) else len(topics)
    results = await context.broker.controller.decide(partial(decide, topics[:first]))
    return results + await decide_in_slices(context, decide, topics[first:], refusal)
