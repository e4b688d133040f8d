"""Builds a broker's services and connects them to each other."""

from contextlib import ExitStack

import trio

from wirebroker.api.decompressor import Decompressor
from wirebroker.api.dispatch import LocalCaller, dispatch_local, find_apis
from wirebroker.api.request_context import BrokerServices, RequestInterceptor
from wirebroker.config import views
from wirebroker.config.acl_views import AclSettings
from wirebroker.config.security_views import QuotaSettings
from wirebroker.controller.broker_lifecycle import BrokerLifecycle
from wirebroker.controller.controller import Controller
from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.controller.producer_ids import ProducerIdPool
from wirebroker.host.machine import Host
from wirebroker.metadata.cache import MetadataCache
from wirebroker.peers.peers import Peers
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.replica.alter_log_dirs_manager import AlterLogDirsManager
from wirebroker.replica.alter_partition_manager import AlterPartitionManager
from wirebroker.replica.directory_policy import DirectoryPolicy
from wirebroker.replica.fetch_sessions import FetchSessionCache
from wirebroker.replica.log_flusher import LogFlusher
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import PartitionContext
from wirebroker.replica.replica_fetcher_manager import ReplicaFetcherManager
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.replica.replication_quota import ReplicationQuotas
from wirebroker.server.coordinators import start_groups, start_transactions
from wirebroker.server.policies import start_authorizer, start_quotas
from wirebroker.server.resources import BrokerResources
from wirebroker.server.shares import LazyShareProvider
from wirebroker.txn.verification import TransactionVerifier


def wire(
    host: Host,
    premises: BrokerResources,
    presence: BrokerLifecycle,
    around: PartitionContext,
    replicas: ReplicaManager,
    keeper: LogManager,
    tap: RequestInterceptor | None,
    tasks: trio.Nursery,
    cleanup: ExitStack,
) -> BrokerServices:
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
    metadata = MetadataCache(presence.node_id)
    channel = ControllerChannel(metadata, peers, presence)
    slots = settings.view(views.FetchSettings).max_incremental_fetch_session_cache_slots
    producer_ids = ProducerIdPool(channel)
    shares = LazyShareProvider(lambda: broker, tasks)
    controller = Controller(settings, host.random)
    broker = BrokerServices(
        host=host,
        settings=settings,
        apis=find_apis(),
        opened=trio.Event(),
        peers=peers,
        metadata=metadata,
        channel=channel,
        controller=controller,
        authorizer=start_authorizer(settings.view(AclSettings), metadata, controller),
        quotas=start_quotas(settings.view(QuotaSettings), host, metadata),
        producer_ids=producer_ids,
        replicas=replicas,
        log_manager=keeper,
        alter_log_dirs=AlterLogDirsManager(
            replicas, keeper, channel, DirectoryPolicy(settings.view(views.DirectorySettings))
        ),
        replication_quotas=ReplicationQuotas(settings.view(views.ThrottleSettings), host),
        fetch_sessions=FetchSessionCache(slots, host.random),
        groups=start_groups(host, settings, replicas, tasks),
        transactions=start_transactions(
            host, settings, replicas, metadata, peers, producer_ids, tasks
        ),
        verifier=TransactionVerifier(
            settings.view(views.TransactionSettings), replicas, metadata, peers, host
        ),
        shares=shares,
        decompressor=Decompressor(host),
        interceptor=tap,
    )
    _start_replication(broker, around, tasks)

    def follow_image() -> None:
        settings.follow(metadata.image.broker_overrides(metadata.node_id))
        broker.replication_quotas.follow_settings()
        replicas.follow(metadata.image)
        broker.groups.follow(metadata.image)
        broker.transactions.follow(metadata.image)
        shares.follow(metadata.image)

    metadata.changed.connect(follow_image)
    return broker


def _start_replication(
    broker: BrokerServices, around: PartitionContext, tasks: trio.Nursery
) -> None:
    settings = broker.settings.view(views.ReplicationSettings)
    channel, replicas, keeper = broker.channel, broker.replicas, broker.log_manager
    throttle = broker.replication_quotas.follower
    fetchers = ReplicaFetcherManager(
        broker.host, settings, broker.metadata, broker.peers, replicas, keeper, throttle, tasks
    )
    isr_changes = AlterPartitionManager(replicas, channel, settings)
    around.request_sync = LogFlusher(keeper, tasks).watch
    around.note_proposal = isr_changes.note_proposal
    around.note_role = fetchers.note_role
    tasks.start_soon(isr_changes.run)
    tasks.start_soon(isr_changes.watch_for_laggards)
