"""One broker, wired together: the only place where its rooms learn of each other."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack

import trio

from wirebroker.api.call import Parts
from wirebroker.api.dispatch import LocalCaller, dispatch_local, find_apis
from wirebroker.api.unpacker import Unpacker
from wirebroker.cluster.controller import Controller
from wirebroker.cluster.image import Image
from wirebroker.cluster.link import ControllerLink
from wirebroker.cluster.producer_ids import ProducerIdPool
from wirebroker.config import views
from wirebroker.config.catalogue import Resource
from wirebroker.config.settings import Settings
from wirebroker.config.views import Endpoint
from wirebroker.host.machine import Host
from wirebroker.log.directory import LogDirectory
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.replica.cleaner import LogCleaner
from wirebroker.replica.directory_policy import DirectoryPolicy
from wirebroker.replica.flusher import Flusher
from wirebroker.replica.keeper import LogKeeper
from wirebroker.replica.leftovers import Leftovers
from wirebroker.replica.mover import Mover
from wirebroker.replica.replicas import Replicas
from wirebroker.replica.sessions import FetchSessions
from wirebroker.server import listeners
from wirebroker.server.connections import Connections
from wirebroker.server.directory_watch import DirectoryWatch
from wirebroker.server.failure import BrokerFailure
from wirebroker.server.flood_filter import FloodFilter
from wirebroker.server.groups import start_groups
from wirebroker.server.storage import open_storage
from wirebroker.server.transactions import start_transactions
from wirebroker.txn.verification import Verifier


async def run_broker(
    host: Host,
    settings: Settings,
    *,
    task_status: trio.TaskStatus[Sequence[Endpoint]] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Reports where it listens once it can serve, and stops cleanly when it is cancelled."""
    node, network = settings.view(views.NodeSettings), settings.view(views.NetworkSettings)
    with ExitStack() as cleanup:
        about_clients, flood_filter = logging.getLogger("wirebroker.clients"), FloodFilter()
        about_clients.addFilter(flood_filter)
        cleanup.callback(about_clients.removeFilter, flood_filter)
        bound = []
        for endpoint in network.listeners:
            bound.append(await listeners.bind(host, endpoint))
            cleanup.callback(bound[-1].close)
        directories, controller = await open_storage(host, node, cleanup)
        leftovers = Leftovers(directories, host)
        replicas = Replicas(node.node_id, settings, directories, leftovers)
        keeper = LogKeeper(host, replicas, settings.view(views.LogKeeperSettings))
        try:
            async with trio.open_nursery() as tasks:
                replicas.request_sync = Flusher(keeper, tasks).watch
                broker = _wire(host, settings, controller, replicas, keeper, tasks, cleanup)
                await _join(broker, listeners.advertised(host, network, bound), directories)
                leftovers.set_aside_unclaimed()
                _report_idle_overrides(settings, broker.link.image)
                watch = DirectoryWatch(
                    host.disk, directories, node.metadata_log_dir, broker.link, broker.mover.policy
                )
                await watch.inspect()
                tasks.start_soon(watch.run)
                tasks.start_soon(broker.mover.run)
                cleaner = LogCleaner(host, replicas, keeper, settings.view(views.CleanerSettings))
                for driver in (controller.run, broker.link.follow, keeper.run, cleaner.run):
                    tasks.start_soon(driver)
                connections = Connections(broker, tasks)
                tasks.start_soon(connections.sweep_forever)
                for endpoint, sockets in bound:
                    for socket in sockets:
                        tasks.start_soon(
                            listeners.accept_forever, connections, endpoint.listener, socket
                        )
                task_status.started([each.endpoint for each in bound])
        finally:
            for each in bound:
                each.close()
            with trio.CancelScope(shield=True):
                await keeper.close_logs()


def _wire(
    host: Host,
    settings: Settings,
    controller: Controller,
    replicas: Replicas,
    keeper: LogKeeper,
    tasks: trio.Nursery,
    cleanup: ExitStack,
) -> Parts:
    node_id, network = (
        settings.view(views.NodeSettings).node_id,
        settings.view(views.NetworkSettings),
    )
    oneself = LocalCaller(network.listeners[0].listener)

    async def dispatch(request: ApiRequest[ResponseT]) -> ResponseT:
        return await dispatch_local(broker, oneself, request)

    def find(peer_id: int) -> Endpoint | None:
        peer = link.image.nodes.get(peer_id)
        return peer.endpoint(oneself.listener) if peer else None

    peers = Peers(
        host, node_id, dispatch=dispatch, find=find, timeout_ms=network.request_timeout_ms
    )
    cleanup.callback(peers.close)
    link = ControllerLink(peers, controller_id=node_id)
    slots = settings.view(views.FetchSettings).max_incremental_fetch_session_cache_slots
    producer_ids = ProducerIdPool(link)
    broker = Parts(
        host=host,
        settings=settings,
        apis=find_apis(),
        link=link,
        controller=controller,
        producer_ids=producer_ids,
        replicas=replicas,
        keeper=keeper,
        mover=Mover(replicas, keeper, link, DirectoryPolicy(settings, link)),
        fetch_sessions=FetchSessions(slots, host.random),
        groups=start_groups(host, settings, replicas, tasks),
        transactions=start_transactions(host, settings, replicas, link, peers, producer_ids, tasks),
        verifier=Verifier(settings.view(views.TransactionSettings), replicas, link, peers, host),
        unpacker=Unpacker(host),
    )

    def follow_image() -> None:
        replicas.follow(link.image)
        broker.groups.follow(link.image)
        broker.transactions.follow(link.image)

    link.changed.connect(follow_image)
    return broker


async def _join(
    broker: Parts, endpoints: Sequence[Endpoint], directories: Sequence[LogDirectory]
) -> None:
    """The first image comes back with the registration, and the logs are opened by it."""
    node = broker.settings.view(views.NodeSettings)
    working = [directory.id for directory in directories if not directory.failure]
    try:
        await broker.link.register(endpoints, node.broker_rack, working)
    except ApiError:
        raise BrokerFailure(
            f"cannot write the metadata in {node.metadata_log_dir}; "
            "its disk is full or broken, so make room on it, or mend it"
        ) from None


def _report_idle_overrides(settings: Settings, image: Image) -> None:
    """Whoever set one may not be the one who now wonders why it does nothing."""
    for name in image.names_with_overrides(Resource.BROKER):
        settings.report_idle(Resource.BROKER, image.overrides(Resource.BROKER, name))
