"""Operations that report Kafka clients' recent requests."""

from itertools import islice
from typing import Annotated

from wirebroker.devtools.control.operation import Between, OperationContext, operation
from wirebroker.devtools.control.rate_history import Rates
from wirebroker.devtools.control.request_log import RECENT_REQUESTS, Exchange


@operation("GET", "/api/requests")
async def recent_requests(
    context: OperationContext,
    errors_only: bool = False,
    text: str = "",
    limit: Annotated[int, Between(1, RECENT_REQUESTS)] = 100,
    fault: int | None = None,
) -> list[Exchange]:
    """The latest requests of Kafka clients and to the schema registry, newest first.

    Each word of `text` is looked for in the client id, the API, the path, the topics, the groups
    and the errors. `fault` is the id of a fault, for the requests that it has matched.
    """
    words = text.casefold().split()

    def is_wanted(each: Exchange) -> bool:
        if fault is not None and (each.fault != fault or (errors_only and not each.errors)):
            return False
        names = [each.client_id, each.api, each.http_request or ""]
        names += *each.topics, *each.groups, *each.errors
        return all(any(word in name.casefold() for name in names) for word in words)

    request_log = context.controls.request_log
    if fault is not None:
        kept = request_log.recent_hits
    else:
        kept = request_log.recent_failures if errors_only else request_log.recent
    return list(islice(filter(is_wanted, reversed(kept)), limit))


@operation("GET", "/api/traffic")
async def recent_rates(context: OperationContext) -> list[Rates]:
    """Requests, errors and bytes a second, over the last five minutes."""
    return list(context.controls.rate_history.rates)
