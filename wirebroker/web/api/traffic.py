"""What Kafka clients have been asking."""

from itertools import islice
from typing import Annotated

from wirebroker.control.traffic import RECENT_REQUESTS, Exchange
from wirebroker.web.history import Rates
from wirebroker.web.operations import Site
from wirebroker.web.shapes import Between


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
        return (bool(each.errors) or not errors_only) and any(wanted in n.casefold() for n in names)

    return list(islice(filter(is_wanted, reversed(site.controls.traffic.recent)), limit))


async def recent_rates(site: Site) -> list[Rates]:
    """Requests, errors and bytes a second, over the last five minutes."""
    return list(site.history.rates)
