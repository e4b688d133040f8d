"""What idle partitions, topics and ACLs cost: each load beside few of them, and beside many.

Two brokers run side by side, one of each size, and take the load in alternating rounds.
"""

import argparse
import re
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from statistics import median
from typing import NamedTuple

import confluent_kafka

from benchmarks.subjects import Flagged
from benchmarks.usage import cpu_seconds
from benchmarks.wire import (
    FETCH_VERSION,
    PRODUCE_VERSION,
    Consumer,
    Wire,
    batch_of,
    framed,
    produce_frame,
    produce_request,
    until,
)
from compat_tests.harness.brokers import Wirebroker
from wirebroker.metadata.image import TOPIC_RESOURCE
from wirebroker.protocol import frames
from wirebroker.protocol.errors import raise_for_code
from wirebroker.protocol.messages import create_acls, create_topics, delete_acls, fetch
from wirebroker.protocol.messages import incremental_alter_configs as alter
from wirebroker.security.acls import PatternType, PermissionType
from wirebroker.security.resources import AclOperation, ResourceType

_AUTHORIZER = {"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"}
_WITH_ACLS = {**_AUTHORIZER, "super.users": "User:ANONYMOUS"}
_AS_A_USER = {**_AUTHORIZER, "allow.everyone.if.no.acl.found": "true"}
_ANN_MAY_READ = PatternType.LITERAL, "User:ann", "*", AclOperation.READ, PermissionType.ALLOW

Step = Callable[[], object]
SetUp = Callable[[Wirebroker, Wire, int, ExitStack], Step]


class Load(NamedTuple):
    title: str
    set_up: SetUp
    sizes: tuple[int, int]
    steps: int  # In a round.
    brokers: int = 1
    settings: Mapping[str, str] = {}
    flags: tuple[str, ...] = ()


def _add_idle_partitions(wire: Wire, count: int) -> None:
    """Each holds a record, since an empty one has no files and is left out of checkpoints."""
    topic = wire.create_topic("idle", count, replicas=3)
    described = wire.describe(topic)
    for node in described.brokers:
        led = [
            p.partition_index for p in described.topics[0].partitions if p.leader_id == node.node_id
        ]
        if not led:
            continue
        with Wire(node.host, node.port) as to_leader:
            to_leader.ends(topic, led)
            request = produce_request(topic, dict.fromkeys(led, batch_of(1)))
            to_leader.pump([framed(request, PRODUCE_VERSION)])
            if to_leader.ends(topic, led) != [1] * len(led):
                raise SystemExit("the idle partitions did not get their records")


def replicated_produce(broker: Wirebroker, wire: Wire, idle: int, running: ExitStack) -> Step:
    _add_idle_partitions(wire, idle)
    busy = wire.create_topic("busy", 1, replicas=3)
    described = wire.describe("busy")
    (leader,) = (
        b for b in described.brokers if b.node_id == described.topics[0].partitions[0].leader_id
    )
    to_leader = running.enter_context(Wire(leader.host, leader.port))
    frame = produce_frame(busy, 0, batch_of(1))
    to_leader.pump([frame])
    return lambda: to_leader.pump([frame])


def nothing(broker: Wirebroker, wire: Wire, idle: int, running: ExitStack) -> Step:
    _add_idle_partitions(wire, idle)
    return lambda: time.sleep(1)


def round_trip(
    broker: Wirebroker, wire: Wire, assigned: int, running: ExitStack, pause_s: float = 0
) -> Step:
    """A consumer with a fetch session waits on all its partitions, and one gets a record."""
    topic = wire.create_topic("load-wide", assigned)
    consumer = Consumer(running.enter_context(Wire(broker.host, broker.port)), topic, assigned)
    frame, offsets = produce_frame(topic, 0, batch_of(1)), count()

    def step() -> None:
        consumer.ask(next(offsets))
        time.sleep(pause_s)
        wire.pump([frame])
        _, response = frames.read_response(fetch.Response, FETCH_VERSION, consumer.wire.receive())
        if not response.responses[0].partitions[0].records:
            raise SystemExit("the consumer did not get its record")

    return step


def sessionless(broker: Wirebroker, wire: Wire, assigned: int, running: ExitStack) -> Step:
    """The same with librdkafka, which names every partition in each fetch."""
    topic = wire.create_topic("load-wide", assigned)
    settings = {"bootstrap.servers": broker.bootstrap_servers, "group.id": topic}
    consumer = confluent_kafka.Consumer({**settings, "enable.auto.commit": False})
    running.callback(consumer.close)
    consumer.assign([confluent_kafka.TopicPartition(topic, n, 0) for n in range(assigned)])
    frame = produce_frame(topic, 0, batch_of(1))

    def step() -> None:
        wire.pump([frame])
        if (message := consumer.poll(30)) is None or message.error():
            raise SystemExit("the consumer did not get its record")

    return step


def _add_acls(wire: Wire, names: list[str]) -> None:
    _create(wire, [create_acls.AclCreation(ResourceType.TOPIC, n, *_ANN_MAY_READ) for n in names])


def _create(wire: Wire, acls: list[create_acls.AclCreation]) -> None:
    for result in wire.call(create_acls.Request(acls), 3).results:
        raise_for_code(result.error_code, result.error_message)


def _new_topics(wire: Wire) -> Step:
    numbers = count()
    return lambda: wire.create_topic(f"new-{next(numbers)}")


def topic_beside_acls(broker: Wirebroker, wire: Wire, acls: int, running: ExitStack) -> Step:
    for first in range(0, acls, 5000):
        _add_acls(wire, [f"topic-{n}" for n in range(first, min(first + 5000, acls))])
    return _new_topics(wire)


def topic_beside_users(broker: Wirebroker, wire: Wire, users: int, running: ExitStack) -> Step:
    """Each has an ACL on every topic, and the client is one of them."""
    every_topic, rights = (
        (ResourceType.TOPIC, "*", PatternType.LITERAL),
        ("*", AclOperation.ALL, PermissionType.ALLOW),
    )
    names = ["User:ANONYMOUS", *(f"User:user-{number}" for number in range(1, users))]
    acls = [create_acls.AclCreation(*every_topic, name, *rights) for name in names]
    for start in range(0, users, 1000):
        _create(wire, acls[start : start + 1000])
    numbers = count()
    return lambda: wire.create_topic(f"new-{next(numbers)}")


def acl_beside_acls(broker: Wirebroker, wire: Wire, acls: int, running: ExitStack) -> Step:
    topic_beside_acls(broker, wire, acls, running)
    numbers = count()
    return lambda: _add_acls(wire, [f"new-{next(numbers)}"])


def deletion_beside_acls(broker: Wirebroker, wire: Wire, acls: int, running: ExitStack) -> Step:
    topic_beside_acls(broker, wire, acls, running)
    numbers = count()

    def step() -> None:
        acl = ResourceType.TOPIC, f"topic-{next(numbers)}", *_ANN_MAY_READ
        wire.call(delete_acls.Request([delete_acls.DeleteAclsFilter(*acl)]), 3)

    return step


def topic_beside_topics(broker: Wirebroker, wire: Wire, topics: int, running: ExitStack) -> Step:
    listed = [create_topics.CreatableTopic(f"topic-{n}", 1, broker.brokers) for n in range(topics)]
    for result in wire.call(create_topics.Request(listed, 60_000), 7).topics:
        raise_for_code(result.error_code, result.error_message)
    return _new_topics(wire)


def topic_lifecycle(broker: Wirebroker, wire: Wire, topics: int, running: ExitStack) -> Step:
    topic_beside_topics(broker, wire, topics, running)
    retention = [alter.AlterableConfig("retention.ms", 0, "60000")]

    def step() -> None:
        wire.create_topic("brief", replicas=broker.brokers)
        wire.call(
            alter.Request([alter.AlterConfigsResource(TOPIC_RESOURCE, "brief", retention)]), 1
        )
        wire.delete_topic("brief")
        time.sleep(0.02)  # For what the controller does after a change.

    return step


LOADS = [
    # Rounds of seconds, so that checkpoints of the high watermarks fall within them.
    Load("acks=all on three brokers; idle partitions", replicated_produce, (10, 5000), 5000, 3),
    Load("an idle second on three brokers; idle partitions", nothing, (10, 5000), 15, 3),
    Load("a consumer's round trip; assigned partitions", round_trip, (10, 2000), 300),
    Load(
        "that with the request log and findings on; assigned partitions",
        *(round_trip, (10, 2000), 300),
        flags=("--http-port", "0"),
    ),
    Load(
        "that with librdkafka, and so no session; assigned partitions", sessionless, (10, 2000), 300
    ),
    Load("create a topic; ACLs", topic_beside_acls, (200, 20_000), 20, settings=_WITH_ACLS),
    Load(
        "create a topic; users' ACLs on *",
        topic_beside_users,
        (200, 20_000),
        20,
        settings=_AS_A_USER,
    ),
    Load("create an ACL; ACLs", acl_beside_acls, (200, 20_000), 20, settings=_WITH_ACLS),
    Load("delete an ACL; ACLs", deletion_beside_acls, (200, 20_000), 20, settings=_WITH_ACLS),
    Load("create a topic; topics", topic_beside_topics, (200, 10_000), 20),
    Load(
        "create, alter and delete one, three brokers; topics", topic_lifecycle, (200, 10_000), 20, 3
    ),
]


@contextmanager
def prepared(load: Load, size: int) -> Iterator[tuple[int, Step]]:
    with ExitStack() as running:
        directory = Path(running.enter_context(tempfile.TemporaryDirectory()))
        broker = Flagged(directory, load.settings, load.brokers)
        broker.flags = load.flags
        running.enter_context(broker)
        running.callback(broker.kill)
        wire = running.enter_context(Wire(broker.host, broker.port))
        step = load.set_up(broker, wire, size, running)
        for _ in range(3):
            step()
        until(lambda: cost_of(broker.pid, lambda: time.sleep(1), 1)[0] < 0.5)
        yield broker.pid, step


def cost_of(pid: int, step: Step, steps: int) -> tuple[float, float]:
    """The broker's CPU time for a step, and the median time that one takes."""
    cpu_before, times = cpu_seconds(pid), []
    for _ in range(steps):
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    return (cpu_seconds(pid) - cpu_before) / steps, median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the loads' titles")
    options = parser.parse_args()
    print("| load; what is added | sizes | CPU, small | CPU, large | ratio | ratio of p50 |")
    print("|---" * 6 + "|")
    for load in (each for each in LOADS if re.search(options.only, each.title)):
        with prepared(load, load.sizes[0]) as small, prepared(load, load.sizes[1]) as large:
            rounds = [
                (cost_of(*small, load.steps), cost_of(*large, load.steps))
                for _ in range(options.rounds)
            ]
        cpu_ms = (f"{1000 * median(each[side][0] for each in rounds):.3g} ms" for side in (0, 1))
        ratios = (f"{median(b[kind] / a[kind] for a, b in rounds):.2f}" for kind in (0, 1))
        sizes = f"{load.sizes[0]:,} and {load.sizes[1]:,}"
        print(f"| {' | '.join([load.title, sizes, *cpu_ms, *ratios])} |", flush=True)


if __name__ == "__main__":
    main()
