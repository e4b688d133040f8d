"""Turns a calm run's traffic and a seed into a schedule of faults.

Seeds count through rounds. A round has one schedule of each kind that fits the traffic, and each
round takes that kind's next triggers: the middle, first and last of each client's requests. Once
those are used up, triggers are drawn at random, and two kinds are mixed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from random import Random
from typing import NamedTuple

from wirebroker.devtools.control.chaos.catalogue import Kind, persisting
from wirebroker.devtools.control.chaos.client_bugs import can_mix, kinds_for
from wirebroker.devtools.control.chaos.traffic import Stream, Traffic
from wirebroker.devtools.control.fault_spec import FaultSpec, needs_all_acks

# These find the most, so each round has them twice.
_TWICE = ("evicted member", "retriable error")
_PAST_A_HEARTBEAT_MS = 3500  # Clients' default interval is 3 s.


class Schedule(NamedTuple):
    seed: int
    kind: str
    faults: list[FaultSpec]
    needs_brokers: bool = False


def plan(traffic: Traffic, seed: int, *, has_brokers: bool) -> Schedule | None:
    """None if no client has sent anything that a fault fits."""
    kinds = [
        kind
        for kind in kinds_for(traffic)
        if (has_brokers or not kind.needs_brokers)
        and (traffic.has_group or not kind.needs_group)
        and any(_streams(traffic, fault) for fault in kind.faults)
    ]
    if not kinds:
        return None
    one_round = [*kinds, *(kind for kind in kinds if kind.name in _TWICE)]
    number = seed - 1
    if number >= len(one_round) and (faults := _eviction_while_reading(traffic)):
        if number == len(one_round):
            return Schedule(seed, "member evicted while reading", faults)
        number -= 1
    rounds, place = divmod(number, len(one_round))
    kind = one_round[place]
    turn = rounds * one_round.count(kind) + (place >= len(kinds))
    aimed = _aimed(traffic, kind)[turn * kind.at_once :][: kind.at_once]
    if aimed:
        faults = [persisting(aimed[0]), *aimed[1:]] if turn else aimed
        return Schedule(seed, kind.name, faults, kind.needs_brokers)
    random = Random(seed)
    others = [each for each in kinds if not each.needs_brokers and can_mix(traffic, kind, each)]
    other = random.choice(others or [kind])
    drawn = [_drawn(traffic, each, random) for each in (kind, other)]
    name = " and ".join(dict.fromkeys((kind.name, other.name)))
    return Schedule(seed, name, drawn, kind.needs_brokers or other.needs_brokers)


def _eviction_while_reading(traffic: Traffic) -> list[FaultSpec]:
    """For a consumer that commits only on a timer or as it closes, and so hears of an eviction
    only at its next heartbeat. A test would be over by then, unless the next records are late."""
    commits = [each for each in traffic.streams if each.api == "OffsetCommit"]
    fetches = [each for each in traffic.streams if each.api == "Fetch"]
    if not (traffic.has_group and fetches and any(len(each.positions) <= 2 for each in commits)):
        return []
    first = fetches[0].positions[0]
    return [
        FaultSpec("Fetch", action="evict-member", applied=True, max_bytes=1, after=first, times=1),
        FaultSpec("Fetch", delay_ms=_PAST_A_HEARTBEAT_MS, applied=True, after=first + 1, times=1),
    ]


def _streams(traffic: Traffic, fault: FaultSpec) -> list[Stream]:
    fitting = (each for each in traffic.streams if each.api == fault.api)
    return [each for each in fitting if each.has_all_acks or not needs_all_acks(fault)]


def _aimed(traffic: Traffic, kind: Kind) -> list[FaultSpec]:
    """Each trigger once, with every stream's middle before any stream's first."""
    variants: dict[tuple[str, bool], list[FaultSpec]] = {}
    for fault in kind.faults:
        variants.setdefault((fault.api, fault.applied), []).append(fault)
    columns = [
        list(_spread(stream, [each for each in faults if stream in _streams(traffic, each)]))
        for faults in variants.values()
        for stream in _streams(traffic, faults[0])
    ]
    ordered = (fault for row in zip_longest(*columns) for fault in row if fault)
    return list(dict.fromkeys(ordered))


def _spread(stream: Stream, faults: Sequence[FaultSpec]) -> Iterator[FaultSpec]:
    positions = stream.positions
    middle = positions[(len(positions) - 1) // 2]
    chosen = (0,) if faults[0].max_bytes else dict.fromkeys((middle, positions[0], positions[-1]))
    for number, position in enumerate(chosen):
        yield replace(faults[number % len(faults)], after=position)


def _drawn(traffic: Traffic, kind: Kind, random: Random) -> FaultSpec:
    fault = random.choice([each for each in kind.faults if _streams(traffic, each)])
    position = random.choice(random.choice(_streams(traffic, fault)).positions)
    return replace(persisting(fault) if random.random() < 0.5 else fault, after=position)
