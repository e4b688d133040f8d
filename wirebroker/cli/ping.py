"""`wirebroker ping`: whether a client could use the cluster."""

import argparse
from functools import partial

import trio

from wirebroker.cli.remote import Remote, add_command
from wirebroker.cli.tables import print_json
from wirebroker.cli.text import printable
from wirebroker.client.requester import Requester
from wirebroker.client.socket_transport import Address
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import metadata


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Ask the bootstrap address for the brokers, then each at the address that it advertises. "
        "The status is 0 once all answer, and 1 if time runs out."
    )
    parser.add_argument(
        "--bootstrap-only",
        action="store_true",
        help="for use inside a container whose advertised address works only outside it",
    )
    add_command(parser, _ping, timeout_s=5)


async def _ping(remote: Remote, options: argparse.Namespace) -> None:
    requester = Requester(remote.transport, options.timeout)
    try:
        cluster = await requester.with_retries(partial(_attempt, requester, options.bootstrap_only))
    except ApiError as error:
        if options.json:
            print_json({"ok": False, "error": error.message})
        raise
    addresses = {b.node_id: str(Address(b.host, b.port)) for b in cluster.brokers}
    if options.json:
        brokers = [{"id": id, "address": address} for id, address in sorted(addresses.items())]
        print_json({"ok": True, "cluster_id": cluster.cluster_id, "brokers": brokers})
        return
    verb = "advertises" if options.bootstrap_only else "answers at"
    for node_id, address in sorted(addresses.items()):
        print(printable(f"Broker {node_id} {verb} {address}"))


async def _attempt(requester: Requester, bootstrap_only: bool) -> metadata.Response:
    cluster = await requester.metadata()
    failures: dict[int, ApiError] = {}

    async def ask(broker: metadata.MetadataResponseBroker) -> None:
        try:
            if (
                await requester.call(broker.node_id, metadata.Request())
            ).cluster_id != cluster.cluster_id:
                raise ApiError(
                    ErrorCode.INCONSISTENT_CLUSTER_ID,
                    f"Broker {broker.node_id} advertises {Address(broker.host, broker.port)}, "
                    "where another cluster answers: correct advertised.listeners.",
                )
        except ApiError as error:
            failures[broker.node_id] = error

    async with trio.open_nursery() as nursery:
        for broker in () if bootstrap_only else cluster.brokers:
            nursery.start_soon(ask, broker)
    if failures:
        raise failures[min(failures)]
    return cluster
