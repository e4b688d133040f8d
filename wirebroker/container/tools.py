"""Stand-ins for the tools that compose files use to ask whether Kafka is up."""

import time
from collections.abc import Sequence

from wirebroker.container.asking import ToolParser, Unanswered, ask
from wirebroker.protocol.messages import api_versions, metadata

_PAUSE_S = 0.1


def describe(addresses: str, timeout_s: float = 30) -> metadata.Response:
    return ask(addresses, metadata.Request([]), 4, timeout_s)


def cluster(arguments: Sequence[str]) -> None:
    parser = ToolParser("kafka-cluster")
    parser.add_argument("command", choices=["cluster-id"])
    parser.add_argument("-b", "--bootstrap-server", required=True)
    print(f"Cluster ID: {describe(parser.parse_args(arguments).bootstrap_server).cluster_id}")


def broker_api_versions(arguments: Sequence[str]) -> None:
    """Kafka's asks each broker. Those of one wirebroker cluster are taken to have the same."""
    parser = ToolParser("kafka-broker-api-versions")
    parser.add_argument("--bootstrap-server", required=True)
    addresses = parser.parse_args(arguments).bootstrap_server
    apis = ask(addresses, api_versions.Request(), 0).api_keys
    lines = ",\n".join(f"\t({api.api_key}): {api.min_version} to {api.max_version}" for api in apis)
    for broker in describe(addresses).brokers:
        rack = broker.rack or "null"
        print(f"{broker.host}:{broker.port} (id: {broker.node_id} rack: {rack}) -> (\n{lines}\n)")


def cub(arguments: Sequence[str]) -> str | None:
    parser = ToolParser("cub")
    parser.add_argument("command", choices=["kafka-ready"])
    parser.add_argument("expected_brokers", type=int)
    parser.add_argument("timeout", type=int, help="in seconds")
    parser.add_argument("-b", "--bootstrap_broker_list", "--bootstrap-servers", required=True)
    options = parser.parse_intermixed_args(arguments)
    deadline_s = time.monotonic() + options.timeout
    while True:
        try:
            left_s = max(deadline_s - time.monotonic(), _PAUSE_S)
            count = len(describe(options.bootstrap_broker_list, left_s).brokers)
            if count >= options.expected_brokers:
                return None
            lack = f"only {count} of {options.expected_brokers} brokers are up"
        except Unanswered as error:
            lack = str(error)
        if time.monotonic() >= deadline_s:
            return f"after {options.timeout} s, {lack}"
        time.sleep(_PAUSE_S)
