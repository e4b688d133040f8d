"""Matches property names against `patternProperties`, in linear time and within a budget."""

from collections.abc import Iterable

from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.patterns import Pattern, compile_re2
from wirebroker.protocol.re2_syntax import MAX_SIZE
from wirebroker.schema_registry.formats.json_schema.solver import Budget


class UnsupportedPattern(Exception):
    """Its argument is a pattern outside RE2's syntax or limits."""


class Patterns:
    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._compiled: dict[str, Pattern | None] = {}

    def matching(self, patterns: Iterable[str], name: str) -> list[str]:
        return [each for each in patterns if self._search(each, name)]

    def _search(self, pattern: str, name: str) -> bool:
        if pattern not in self._compiled:
            self._compiled[pattern] = self._compile(pattern)
        compiled = self._compiled[pattern]
        if compiled is None:
            raise UnsupportedPattern(pattern)
        self._budget.spend(1 + compiled.size * len(name) // 1000)
        return compiled.matches(name)

    def _compile(self, pattern: str) -> Pattern | None:
        try:
            compile_re2(pattern)  # Alone first: the group below would balance "a)(b".
            compiled = compile_re2(f"(?s:.*)(?:{pattern})(?s:.*)")
        except ApiError:
            compiled = None
        self._budget.spend(50 + (compiled.size if compiled else MAX_SIZE) // 5)
        return compiled
