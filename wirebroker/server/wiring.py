"""The only place where a broker's rooms learn of each other."""

from contextlib import ExitStack

import trio

from wirebroker.api.decompressor import Unpacker
from wirebroker.api.dispatch import LocalCaller, dispatch_local, find_apis
from wirebroker.api.request_context import Parts, Tap
from wirebroker.config import views
from wirebroker.config.acl_views import AclSettings
from wirebroker.config.security_views import QuotaSettings
from wirebroker.controller.broker_lifecycle import Presence
from wirebroker.controller.controller import Controller
from wirebroker.controller.controller_channel import ControllerLink
from wirebroker.controller.producer_ids import ProducerIdPool
from wirebroker.host.machine import Host
from wirebroker.peers.peers import Peers
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.replica.alter_log_dirs_manager import Mover
from wirebroker.replica.alter_partition_manager import IsrChanges
from wirebroker.replica.directory_policy import DirectoryPolicy
from wirebroker.replica.fetch_sessions import FetchSessions
from wirebroker.replica.log_flusher import Flusher
from wirebroker.replica.log_manager import LogKeeper
from wirebroker.replica.partition import Surroundings
from wirebroker.replica.replica_fetcher_manager import Fetchers
from wirebroker.replica.replica_manager import Replicas
from wirebroker.replica.replication_quota import Throttles
from wirebroker.server.groups import start_groups
from wirebroker.server.policies import start_authorizer, start_quotas
from wirebroker.server.resources import Premises
from wirebroker.server.shares import SharesOnDemand
from wirebroker.server.transactions import start_transactions
from wirebroker.txn.verification import Verifier


def wire(
    host: Host,
    premises: Premises,
    presence: Presence,
    around: Surroundings,
    replicas: Replicas,
    keeper: LogKeeper,
    tap: Tap | None,
    tasks: trio.Nursery,
    cleanup: ExitStack,
) -> Parts:
    settings = premises.settings
    network = settings.view(views.NetworkSettings)
    oneself = LocalCaller(network.inter_broker_listener_name)

    async def dispatch(request: ApiRequest[ResponseT]) -> ResponseT:
        return await dispatch_local(broker, oneself, request)

    peers = Peers(
        host,
        presence.node_id,
        presence.cluster_id,
        dispatch=dispatch,
        find=presence.find,
        changed=presence.changed,
        timeout_ms=network.request_timeout_ms,
        dialer=premises.dialer,
    )
    cleanup.callback(peers.close)
    link = ControllerLink(peers, presence)
    slots = settings.view(views.FetchSettings).max_incremental_fetch_session_cache_slots
    producer_ids = ProducerIdPool(link)
    shares = SharesOnDemand(lambda: broker, tasks)
    controller = Controller(settings, host.random)
    broker = Parts(
        host=host,
        settings=settings,
        apis=find_apis(),
        opened=trio.Event(),
        peers=peers,
        link=link,
        controller=controller,
        authorizer=start_authorizer(settings.view(AclSettings), link, controller),
        quotas=start_quotas(settings.view(QuotaSettings), host, link),
        producer_ids=producer_ids,
        replicas=replicas,
        keeper=keeper,
        mover=Mover(
            replicas, keeper, link, DirectoryPolicy(settings.view(views.DirectorySettings))
        ),
        throttles=Throttles(settings.view(views.ThrottleSettings), host),
        fetch_sessions=FetchSessions(slots, host.random),
        groups=start_groups(host, settings, replicas, tasks),
        transactions=start_transactions(host, settings, replicas, link, peers, producer_ids, tasks),
        verifier=Verifier(settings.view(views.TransactionSettings), replicas, link, peers, host),
        shares=shares,
        unpacker=Unpacker(host),
        tap=tap,
    )
    _start_replication(broker, around, tasks)

    def follow_image() -> None:
        settings.follow(link.image.broker_overrides(link.node_id))
        broker.throttles.follow_settings()
        replicas.follow(link.image)
        broker.groups.follow(link.image)
        broker.transactions.follow(link.image)
        shares.follow(link.image)

    link.changed.connect(follow_image)
    return broker


def _start_replication(broker: Parts, around: Surroundings, tasks: trio.Nursery) -> None:
    settings = broker.settings.view(views.ReplicationSettings)
    link, replicas, keeper = broker.link, broker.replicas, broker.keeper
    throttle = broker.throttles.follower
    fetchers = Fetchers(
        broker.host, settings, link, broker.peers, replicas, keeper, throttle, tasks
    )
    isr_changes = IsrChanges(replicas, link, settings)
    around.request_sync = Flusher(keeper, tasks).watch
    around.note_proposal = isr_changes.note_proposal
    around.note_role = fetchers.note_role
    tasks.start_soon(isr_changes.run)
    tasks.start_soon(isr_changes.watch_for_laggards)
