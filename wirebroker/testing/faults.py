"""`cluster.faults`, and the handle that it returns for each fault."""

from collections.abc import Callable
from typing import ParamSpec, Protocol, Self, TypeVar

from wirebroker.devtools.control import faults, operations
from wirebroker.devtools.control.fault_spec import FaultSpec
from wirebroker.devtools.control.operation import OperationFunction, with_fields_of

P = ParamSpec("P")
R = TypeVar("R")


class _Caller(Protocol):
    def __call__(
        self, operation: OperationFunction[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> R: ...


class Fault:
    """As a context manager, it is removed on leaving."""

    def __init__(
        self, call: _Caller, fault: faults.Fault, forget: Callable[["Fault"], None]
    ) -> None:
        self._call = call
        self._fault = fault
        self._forget = forget
        self._is_removed = False

    @property
    def hits(self) -> int:
        """How many requests it has matched."""
        return self._latest().hits

    @property
    def warnings(self) -> list[str]:
        """Until its first hit, why it may never match: it names a topic that is absent, say."""
        return list(self._latest().warnings)

    def _latest(self) -> faults.Fault:
        if not self._is_removed:
            self._fault = self._call(operations.faults.get_fault, self._fault.id)
        return self._fault

    def remove(self) -> None:
        """Requests that it is delaying continue at once."""
        if not self._is_removed:
            self._is_removed = True
            self._forget(self)
            self._fault = self._call(operations.faults.remove_fault, self._fault.id)

    def __repr__(self) -> str:
        """With its hits as they were last read."""
        return repr(self._fault)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.remove()


class Faults:
    def __init__(self, call: _Caller) -> None:
        self._call = call
        self._added: list[Fault] = []

    @with_fields_of(FaultSpec)
    def add(self, spec: FaultSpec) -> Fault:
        """Make clients' requests of `api` ("*": of any) fail, `times` times or until removed."""
        added = self._call(operations.faults.add_fault, **vars(spec))
        fault = Fault(self._call, added, self._added.remove)
        self._added.append(fault)
        return fault

    def clear(self) -> None:
        """Remove every fault. Each keeps its count of hits."""
        for fault in list(self._added):
            fault.remove()
