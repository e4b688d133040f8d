"""What an operation is. Its function's signature gives its fields, its checks and its schema."""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, get_type_hints

from wirebroker.devtools.control.controls import Controls
from wirebroker.devtools.web.history import RateHistory
from wirebroker.devtools.web.json_schema import Between, Field, fields_of
from wirebroker.host.signal import NEVER, Condition

WaitSeconds = Annotated[float, Between(0, 120)]


class Site(NamedTuple):
    """What operations act on. It is the first parameter of each."""

    controls: Controls
    history: RateHistory
    disconnected: Condition = NEVER  # Met once the client of this request has gone.


class Operation(NamedTuple):
    method: Literal["GET", "POST", "DELETE"]
    path: str
    run: Callable[..., Awaitable[Any]]
    is_query: bool = False  # A POST that changes nothing.

    @property
    def description(self) -> str:
        return inspect.getdoc(self.run) or ""

    @property
    def is_read_only(self) -> bool:
        """Only such a one may be cancelled. Any other would be left half done."""
        return self.method == "GET" or self.is_query

    @property
    def has_body(self) -> bool:
        return self.method == "POST"

    @property
    def path_fields(self) -> Mapping[str, Field]:
        return {n: f for n, f in fields_of(self.run).items() if f"{{{n}}}" in self.path}

    @property
    def other_fields(self) -> Mapping[str, Field]:
        """In the body if it has one, else in the query."""
        taken = ("site", *self.path_fields)
        return {n: f for n, f in fields_of(self.run).items() if n not in taken}

    @property
    def reply(self) -> Any:
        return get_type_hints(self.run)["return"]
