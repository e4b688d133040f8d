"""How an operation on a cluster is declared: once, as a typed function with a docstring.

The HTTP route, its checks, its OpenAPI entry and its row in the manual are derived from that
function. `wirebroker.testing.Cluster` calls the same function, in a thread or a child process.
"""

import inspect
from collections.abc import Awaitable, Callable, Mapping
from functools import cache, wraps
from typing import Annotated, Any, BinaryIO, Concatenate, Literal, NamedTuple, ParamSpec, TypeVar

from wirebroker.client.client import Client
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.devtools.control.controls import Controls
from wirebroker.devtools.control.waits import DEFAULT_READ_LIMIT, ReadLimit
from wirebroker.host.signal import NEVER, Condition
from wirebroker.host.waits import cancel_when, wait
from wirebroker.protocol.errors import ApiError, ErrorCode

P = ParamSpec("P")
R = TypeVar("R")
ModelT = TypeVar("ModelT")
FirstT = TypeVar("FirstT")

REQUIRED = inspect.Parameter.empty
_CLOSE_CHECK_MS = 20  # After the process was paused, a close can be right behind its request.


class Between(NamedTuple):
    """In `Annotated`: the range that HTTP allows for a number, or for a string's size in bytes."""

    least: int
    most: int


WaitSeconds = Annotated[float, Between(0, 120)]


class Download(NamedTuple):
    """A result that HTTP sends as a file, and then closes."""

    name: str
    file: BinaryIO


class OperationContext(NamedTuple):
    """The first parameter of every operation: the cluster, and what is known of the caller."""

    controls: Controls
    disconnected: Condition = NEVER  # Met once the caller has gone.
    read_limit: ReadLimit = DEFAULT_READ_LIMIT

    @property
    def client(self) -> Client:
        return self.controls.client

    @property
    def brokers(self) -> BrokerControl:
        return self.controls.brokers

    async def abandoned(self, cancel_on_disconnect: bool) -> Condition:
        """Met once a caller that asked for this has gone."""
        if not cancel_on_disconnect:
            return NEVER
        await wait(self.disconnected, _CLOSE_CHECK_MS)
        return self.disconnected

    async def cancellable(self, cancel_on_disconnect: bool, work: Callable[[], Awaitable[R]]) -> R:
        abandoned = await self.abandoned(cancel_on_disconnect)
        if not abandoned.is_met():
            with cancel_when(abandoned):
                return await work()
        raise ApiError(ErrorCode.REQUEST_TIMED_OUT, "The client has closed its connection.")


OperationFunction = Callable[Concatenate[OperationContext, P], Awaitable[R]]
FunctionT = TypeVar("FunctionT", bound=OperationFunction[..., Any])
HttpMethod = Literal["GET", "POST", "DELETE"]


class Field(NamedTuple):
    annotation: Any
    default: Any


@cache
def fields_of(source: Callable[..., Any]) -> Mapping[str, Field]:
    """The parameters of a function, or the fields of a NamedTuple or a dataclass."""
    parameters = inspect.signature(source).parameters
    return {name: Field(each.annotation, each.default) for name, each in parameters.items()}


class Operation(NamedTuple):
    method: HttpMethod
    path: str
    run: OperationFunction[..., Any]
    is_query: bool

    @property
    def description(self) -> str:
        return inspect.getdoc(self.run) or ""

    @property
    def is_read_only(self) -> bool:
        """Only a read-only operation may be cancelled. Any other would be left half done."""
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
        _context, *fields = fields_of(self.run).items()
        return {name: field for name, field in fields if f"{{{name}}}" not in self.path}

    @property
    def result_type(self) -> Any:
        return inspect.signature(self.run).return_annotation


DECLARED: list[Operation] = []  # Complete once the `operations` package has been imported.


def operation(
    method: HttpMethod, path: str, *, is_query: bool = False
) -> Callable[[FunctionT], FunctionT]:
    """Declare an operation and its HTTP route. `is_query` marks a POST that changes nothing."""

    def declare(function: FunctionT) -> FunctionT:
        DECLARED.append(Operation(method, path, function, is_query))
        return function

    return declare


def with_fields_of(
    model: Callable[P, ModelT],
) -> Callable[[Callable[[FirstT, ModelT], R]], Callable[Concatenate[FirstT, P], R]]:
    """Turn `f(first, model)` into a function that takes the model's fields as its parameters."""

    def expand(function: Callable[[FirstT, ModelT], R]) -> Callable[Concatenate[FirstT, P], R]:
        fields = inspect.signature(model)

        @wraps(function)
        def expanded(first: FirstT, /, *args: P.args, **kwargs: P.kwargs) -> R:
            fields.bind(*args, **kwargs)  # Its TypeError does not name the model.
            return function(first, model(*args, **kwargs))

        signature = inspect.signature(function)
        first, _ = signature.parameters.values()
        parameters = [first, *fields.parameters.values()]
        vars(expanded)["__signature__"] = signature.replace(parameters=parameters)
        return expanded

    return expand
