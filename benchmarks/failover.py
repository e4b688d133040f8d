"""How soon the partitions of a killed broker have new leaders, once the controller knows.

Three broker processes and a ZooKeeper. The session timeout, which comes first, is not counted.
"""

import argparse
import re
import tempfile
import time
from datetime import datetime
from pathlib import Path

from benchmarks.wire import Wire
from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.zookeeper import ProcessCluster, ZooKeeper
from wirebroker.protocol.errors import raise_for_code
from wirebroker.protocol.messages import create_topics, describe_cluster, metadata

TOPIC = "wide"
TARGET_S = 1
_PATIENCE_S = 60
_SETTINGS = {"zookeeper.session.timeout.ms": 4000}


def create_topic(cluster: ProcessCluster, partitions: int, leader: Wirebroker) -> None:
    others = [each for each in cluster.brokers if each != leader.node_id]
    assignments = [
        create_topics.CreatableReplicaAssignment(n, [leader.node_id, others[n % 2], others[~n % 2]])
        for n in range(partitions)
    ]
    wanted = create_topics.CreatableTopic(TOPIC, -1, -1, assignments)
    with Wire(leader.host, leader.port) as wire:
        (result,) = wire.call(create_topics.Request([wanted]), 7).topics
    raise_for_code(result.error_code, result.error_message)


def await_failover(survivor: Wirebroker, victim: Wirebroker) -> None:
    """One image drops the broker and names the new leaders, and the former is cheap to ask for."""
    deadline = time.monotonic() + _PATIENCE_S
    with Wire(survivor.host, survivor.port) as wire:
        while victim.node_id in [
            b.broker_id for b in wire.call(describe_cluster.Request(), 0).brokers
        ]:
            if time.monotonic() > deadline:
                raise SystemExit(f"broker {victim.node_id} was never dropped")
            time.sleep(0.005)


def leaders(broker: Wirebroker) -> list[int]:
    with Wire(broker.host, broker.port) as wire:
        (topic,) = wire.call(
            metadata.Request([metadata.MetadataRequestTopic(name=TOPIC)]), 9
        ).topics
    return [partition.leader_id for partition in topic.partitions]


def logged_at(broker: Wirebroker, message: str) -> float:
    stamp = re.findall(rf"^(\S+ \S+) INFO {message}$", broker.output(), re.M)[0]
    return datetime.strptime(stamp, "%Y-%m-%d %H:%M:%S,%f").timestamp()


def measure(cluster: ProcessCluster, partitions: int, *, kills_controller: bool) -> float:
    controller = cluster.controller()
    victim = next(b for b in cluster.brokers.values() if (b is controller) == kills_controller)
    survivors = [broker for broker in cluster.brokers.values() if broker is not victim]
    create_topic(cluster, partitions, victim)
    if leaders(victim) != [victim.node_id] * partitions:
        raise SystemExit("the broker to be killed does not lead every partition")
    victim.kill()
    for survivor in survivors:
        await_failover(survivor, victim)
    done = time.time()
    for survivor in survivors:
        if not set(leaders(survivor)) <= {each.node_id for each in survivors}:
            raise SystemExit("some partition has no new leader")
    if kills_controller:  # From the election, so that reading the metadata is counted.
        return done - int(cluster.read("/controller")["timestamp"]) / 1000
    return done - logged_at(
        controller, f"Broker {victim.node_id} has no session, and is being fenced"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"Until both survivors name new leaders for {options.partitions} partitions")
    with tempfile.TemporaryDirectory() as top, ZooKeeper(Path(top, "zookeeper")) as zookeeper:
        for victim in ("broker", "controller"):
            seconds = []
            for number in range(options.rounds):
                with ProcessCluster(
                    zookeeper, Path(top, f"{victim}-{number}"), _SETTINGS
                ) as cluster:
                    is_controller = victim == "controller"
                    seconds.append(
                        measure(cluster, options.partitions, kills_controller=is_controller)
                    )
            shown = " ".join(f"{each:5.2f}" for each in seconds)
            print(f"kill -9 of the {victim:<12}{shown} s  (target: {TARGET_S} s)")


if __name__ == "__main__":
    main()
