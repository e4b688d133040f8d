"""Stand-ins for the tools that compose files use to ask whether Kafka is up.

They ask only the bootstrap address: inside a container, an advertised one often leads nowhere.
"""

import argparse
from collections.abc import Sequence
from functools import partial

from wirebroker.cli.remote import Remote, integer_from
from wirebroker.cli.text import printable
from wirebroker.client.requester import Requester
from wirebroker.container.tool_arguments import ToolArgumentParser, run_tool
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import api_versions


def cluster(arguments: Sequence[str]) -> str | None:
    parser = ToolArgumentParser("kafka-cluster", _print_cluster_id)
    parser.add_argument("command", choices=["cluster-id"])
    parser.add_argument("-c", "--config", dest="command_config", metavar="FILE")
    return run_tool(parser.read(arguments))


async def _print_cluster_id(remote: Remote, options: argparse.Namespace) -> None:
    asker = Requester(remote.transport, options.timeout)
    print(printable(f"Cluster ID: {(await asker.with_retries(asker.metadata)).cluster_id}"))


def broker_api_versions(arguments: Sequence[str]) -> str | None:
    return run_tool(
        ToolArgumentParser("kafka-broker-api-versions", _print_versions).read(arguments)
    )


async def _print_versions(remote: Remote, options: argparse.Namespace) -> None:
    """Each broker is shown with the versions of the one that was asked."""
    asker, request = Requester(remote.transport, options.timeout), api_versions.Request("cli", "1")
    apis = (await asker.with_retries(partial(asker.call, None, request))).api_keys
    lines = ",\n".join(f"\t({api.api_key}): {api.min_version} to {api.max_version}" for api in apis)
    for node_id, host, port, rack, _ in await remote.client.brokers():
        print(printable(f"{host}:{port} (id: {node_id} rack: {rack or 'null'}) -> ("))
        print(f"{lines}\n)")


def cub(arguments: Sequence[str]) -> str | None:
    parser = ToolArgumentParser("cub", _await_brokers)
    parser.add_argument("command", choices=["kafka-ready"])
    parser.add_argument("brokers", type=integer_from())
    parser.add_argument("seconds", type=integer_from(1))
    parser.add_argument("-c", "--config", dest="command_config", metavar="FILE")
    options = parser.read(arguments)
    options.timeout = options.seconds
    return run_tool(options)


async def _await_brokers(remote: Remote, options: argparse.Namespace) -> None:
    asker = Requester(remote.transport, options.timeout)

    async def attempt() -> None:
        if (count := len((await asker.metadata()).brokers)) < options.brokers:
            lack = f"Only {count} of {options.brokers} brokers are up."
            raise ApiError(ErrorCode.BROKER_NOT_AVAILABLE, lack)

    await asker.with_retries(attempt)
