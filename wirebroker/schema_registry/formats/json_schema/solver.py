"""Decides requirements on pairs of schemas, which may depend on each other in cycles.

A pair holds until one of its requirements fails, and a failure is passed on to those that rely
on the pair. This gives the greatest fixed point with no recursion, expanding each pair once.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from wirebroker.schema_registry.formats.json_schema.json_text import extend_path
from wirebroker.schema_registry.formats.json_schema.node import Node
from wirebroker.schema_registry.formats.schema import InvalidSchema

MAX_MESSAGES = 100


class Budget:
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._spent = 0

    def spend(self, comparisons: int) -> None:
        self._spent += comparisons
        if self._spent > self._limit:
            raise InvalidSchema(
                f"The compatibility check needs more than {self._limit} comparisons."
            )


class Pair(NamedTuple):
    rule: Callable[[Node, Node], Iterable["Requirement"]]
    writer: Node
    reader: Node


class Requirement(NamedTuple):
    """Met if any of the alternatives holds, so never if there are none."""

    path: str  # Relative to the pair that has the requirement.
    problem: str = ""  # Reported if it is not met.
    alternatives: Iterable[Pair] = ()
    detailed: bool = True  # Whether to report why the first alternative fails.


@dataclass(slots=True)
class _Attempt:
    owner: Pair
    position: int
    requirement: Requirement
    untried: Iterator[Pair]
    first: Pair | None = None


def unmet(root: Pair, budget: Budget) -> list[str]:
    """Why `root` does not hold."""
    failures: dict[Pair, list[_Attempt]] = {}
    relying_on: defaultdict[Pair, list[_Attempt]] = defaultdict(list)
    pending: list[_Attempt] = []

    def expand(pair: Pair) -> None:
        failures[pair] = []
        budget.spend((pair.writer.size + pair.reader.size) // 16)
        for position, each in enumerate(pair.rule(pair.writer, pair.reader)):
            budget.spend(1)
            pending.append(_Attempt(pair, position, each, iter(each.alternatives)))

    expand(root)
    while pending:
        attempt = pending.pop()
        for pair in attempt.untried:
            if attempt.first is None:
                attempt.first = pair
            else:
                budget.spend(1)
            if pair not in failures:
                expand(pair)
            if not failures[pair]:
                relying_on[pair].append(attempt)
                break
        else:
            failures[attempt.owner].append(attempt)
            pending += relying_on.pop(attempt.owner, ())
    return list(dict.fromkeys(_messages(root, failures)))


def _messages(root: Pair, failures: dict[Pair, list[_Attempt]]) -> list[str]:
    messages: list[str] = []
    explained = {root}
    queue = [("#", root)]
    for parent, pair in queue:
        for attempt in sorted(failures[pair], key=lambda each: each.position):
            requirement, cause = attempt.requirement, attempt.first
            path = extend_path(parent, requirement.path)
            if requirement.problem:
                if len(messages) == MAX_MESSAGES:
                    return [*messages, f"Only the first {MAX_MESSAGES} differences are listed."]
                messages.append(f"{path}: {requirement.problem}.")
            if requirement.detailed and cause is not None and cause not in explained:
                # One with no subschemas is repeated, so that each field that uses it is named.
                if any(each.first for each in failures[cause]):
                    explained.add(cause)
                queue.append((path, cause))
    return messages
