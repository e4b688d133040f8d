"""`wirebroker serve` with a container's defaults, and the log line that Testcontainers awaits."""

import argparse
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from wirebroker.cli import serve
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.environment import read_environment
from wirebroker.config.internal_topics import INTERNAL_TOPIC_PREFIXES
from wirebroker.config.listeners import security_protocols
from wirebroker.config.properties import read_properties, unquoted
from wirebroker.config.providers import resolve_for_broker
from wirebroker.config.values import SettingError
from wirebroker.container import health, http_ports

_MOUNTED_SETTINGS = (
    "/mnt/shared/config/server.properties",
    "/bitnami/kafka/config/server.properties",
)


def start(arguments: Sequence[str]) -> str | None:
    parser = argparse.ArgumentParser(prog="wirebroker-start")
    serve.add_arguments(parser)
    options = parser.parse_args(arguments)
    options.properties = options.properties or next(filter(os.path.isfile, _MOUNTED_SETTINGS), None)
    # Testcontainers writes that file, and starts a ZooKeeper beside the broker, for Kafka's sake.
    is_beside = os.environ.get("KAFKA_ZOOKEEPER_CONNECT") == "localhost:2181"
    if is_beside and os.path.isfile("zookeeper.properties"):
        del os.environ["KAFKA_ZOOKEEPER_CONNECT"]
    try:
        http_ports.apply_variables(options)
        given = _given(options)
    except SettingError as error:
        return str(error)
    if "listeners" not in given and options.port is None:
        _default_from_host_name(given)
    if "listeners" not in given:
        port, options.port = 9092 if options.port is None else options.port, None
        _default(given, "listeners", f"PLAINTEXT://:{port}")
        if not given.get("zookeeper.connect"):  # Other brokers need this container's own name.
            _default(given, "advertised.listeners", f"PLAINTEXT://localhost:{port}")
    _apply_image_defaults(given)
    _default_replication(given)
    return serve.run(options, on_ready=partial(_announce, given))


def skip_zookeeper(_arguments: Sequence[str]) -> None:
    print("This image has no ZooKeeper, and one broker needs none.", file=sys.stderr)


def _given(options: argparse.Namespace) -> dict[str, str]:
    from_file = read_properties(options.properties) if options.properties else {}
    overrides = dict(options.override)
    # As in `serve`, --port keeps the advertised listeners from implying `listeners`.
    at_port = {} if options.port is None else {"listeners": f"PLAINTEXT://:{options.port}"}
    from_environment = read_environment(os.environ, at_port | from_file | overrides).settings
    given = from_file | from_environment | overrides
    return resolve_for_broker(given, os.environ)


def _default(given: dict[str, str], name: str, text: str) -> None:
    if name not in given:
        given[name] = os.environ[f"KAFKA_{name.upper().replace('.', '_')}"] = text


def _default_from_host_name(given: dict[str, str]) -> None:
    """Kafka had advertised.host.name until 3.0, and files for wurstmeister/kafka still use it."""
    if "advertised.listeners" in given or not (host := _take("KAFKA_ADVERTISED_HOST_NAME")):
        return
    # Kubernetes sets KAFKA_PORT to a URL.
    port = _take("KAFKA_PORT") if os.environ.get("KAFKA_PORT", "").isdecimal() else "9092"
    advertised = f"PLAINTEXT://{host}:{_take('KAFKA_ADVERTISED_PORT') or port}"
    _default(given, "listeners", f"PLAINTEXT://:{port}")
    _default(given, "advertised.listeners", advertised)
    print(f"From KAFKA_ADVERTISED_HOST_NAME, the broker advertises {advertised}.", file=sys.stderr)


def _take(variable: str) -> str:
    """It is removed, or the log would call it ignored."""
    return unquoted(variable, os.environ.pop(variable, "").strip())


def _default_replication(given: dict[str, str]) -> None:
    """Files for Bitnami's and wurstmeister's images count on internal topics of one replica."""
    if not given.get("zookeeper.connect") or "offsets.topic.replication.factor" in given:
        return
    if "broker.id" in given or "node.id" in given:
        print(
            "With ZooKeeper, groups work once 3 brokers have joined. With fewer, "
            "set KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR=1.",
            file=sys.stderr,
        )
        return
    # The brokers of a cluster each need an id, so this one is alone.
    for prefix in INTERNAL_TOPIC_PREFIXES:
        _default(given, f"{prefix}.replication.factor", "1")


def _apply_image_defaults(given: dict[str, str]) -> None:
    # Files that were written for confluent-local count on these two.
    if "CONTROLLER://" in given["listeners"] and "zookeeper.connect" not in given:
        _default(given, "controller.listener.names", "CONTROLLER")
    if "PLAINTEXT_HOST://" in given["listeners"]:
        protocols = "PLAINTEXT:PLAINTEXT,PLAINTEXT_HOST:PLAINTEXT"
        _default(given, "listener.security.protocol.map", protocols)
    if _has_bitnami_volume():
        _default(given, "log.dir", "/bitnami/kafka/data")


def _has_bitnami_volume() -> bool:
    # os.path.ismount misses a directory that is bound from the same file system.
    with suppress(OSError), open("/proc/self/mounts", "rb") as mounts:
        places = {line.split()[1] for line in mounts}
        return bool(places & {b"/bitnami", b"/bitnami/kafka", b"/bitnami/kafka/data"})
    return False


def _announce(given: Mapping[str, str], addresses: Sequence[str]) -> None:
    values = BrokerValues.at_start(given)
    health.note_ready(addresses[0], next(iter(security_protocols(values).values())))
    print(
        f"For tools that wait on Kafka's log: [KafkaServer id={values['node.id']}] started; "
        "Kafka Server started; Transitioning from RECOVERY to RUNNING",
        flush=True,
    )
