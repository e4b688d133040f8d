"""What Kafka clients have been asking."""

from itertools import islice
from typing import Annotated

from wirebroker.devtools.control.request_log import RECENT_REQUESTS, Exchange
from wirebroker.devtools.web.history import Rates
from wirebroker.devtools.web.json_schema import Between
from wirebroker.devtools.web.operations import Site


async def recent_requests(
    site: Site,
    errors_only: bool = False,
    text: str = "",
    limit: Annotated[int, Between(1, RECENT_REQUESTS)] = 100,
) -> list[Exchange]:
    """The latest requests of Kafka clients, newest first.

    `text` is looked for in the client id, the API, the topics, the groups and the errors.
    """
    wanted = text.casefold()

    def is_wanted(each: Exchange) -> bool:
        names = each.client_id, each.api, *each.topics, *each.groups, *each.errors
        return any(wanted in name.casefold() for name in names)

    request_log = site.controls.request_log
    kept = request_log.recent_failures if errors_only else request_log.recent
    return list(islice(filter(is_wanted, reversed(kept)), limit))


async def recent_rates(site: Site) -> list[Rates]:
    """Requests, errors and bytes a second, over the last five minutes."""
    return list(site.history.rates)
