"""`cluster.faults`, and the handle that adding one gives."""

from collections.abc import Callable
from typing import Any, Literal, Self

from wirebroker.devtools.control import faults as kept

Call = Callable[..., Any]


class Fault:
    """As a context manager, it is removed on leaving."""

    def __init__(self, call: Call, fault: kept.Fault, forget: Callable[["Fault"], None]) -> None:
        self._call = call
        self._fault = fault
        self._forget = forget
        self._is_removed = False

    @property
    def hits(self) -> int:
        """How many requests it has struck."""
        if not self._is_removed:
            self._fault = self._call("faults.get", self._fault.id)
        return self._fault.hits

    def remove(self) -> None:
        """Requests that it is delaying go on at once."""
        if not self._is_removed:
            self._is_removed = True
            self._forget(self)
            self._fault = self._call("faults.remove", self._fault.id)

    def __repr__(self) -> str:
        """With its hits as they were last read."""
        return repr(self._fault)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.remove()


class Faults:
    def __init__(self, call: Call) -> None:
        self._call = call
        self._added: list[Fault] = []

    def add(
        self,
        api: str,
        *,
        error: str | None = None,
        delay_ms: int = 0,
        drop: Literal["request", "response"] | None = None,
        times: int | None = None,
        topic: str | None = None,
        partition: int | None = None,
        group: str | None = None,
        client_id: str | None = None,
        broker: int | None = None,
    ) -> Fault:
        """Makes clients' requests of `api` ("*": of any) fail, `times` times or until removed."""
        effect = {"error": error, "delay_ms": delay_ms, "drop": drop, "times": times}
        subject = {"topic": topic, "partition": partition, "group": group}
        kept = self._call(
            "faults.add", api, **effect, **subject, client_id=client_id, broker=broker
        )
        fault = Fault(self._call, kept, self._added.remove)
        self._added.append(fault)
        return fault

    def clear(self) -> None:
        """Each keeps its count of hits."""
        for fault in list(self._added):
            fault.remove()
