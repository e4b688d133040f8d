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
    resources: BrokerResources,
    lifecycle: BrokerLifecycle,
    context: PartitionContext,
    replicas: ReplicaManager,
    log_manager: LogManager,
    interceptor: RequestInterceptor | None,
    tasks: trio.Nursery,
    cleanup: ExitStack,
) -> BrokerServices:
    settings = resources.settings
    network = settings.view(views.NetworkSettings)
    local_caller = LocalCaller(network.inter_broker_listener_name)

    async def dispatch(request: ApiRequest[ResponseT]) -> ResponseT:
        return await dispatch_local(broker, local_caller, request)

    peers = Peers(
        host,
        lifecycle.node_id,
        lifecycle.cluster_id,
        dispatch=dispatch,
        find=lifecycle.find,
        changed=lifecycle.changed,
        timeout_ms=network.request_timeout_ms,
        connector=resources.dialer,
    )
    cleanup.callback(peers.close)
    metadata = MetadataCache(lifecycle.node_id)
    channel = ControllerChannel(metadata, peers, lifecycle)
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
        log_manager=log_manager,
        alter_log_dirs=AlterLogDirsManager(
            replicas, log_manager, channel, DirectoryPolicy(settings.view(views.DirectorySettings))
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
        interceptor=interceptor,
    )
    _start_replication(broker, context, tasks)

    def apply_image() -> None:
        settings.follow(metadata.image.broker_overrides(metadata.node_id))
        broker.replication_quotas.follow_settings()
        replicas.follow(metadata.image)
        broker.groups.follow(metadata.image)
        broker.transactions.follow(metadata.image)
        shares.follow(metadata.image)

    metadata.changed.connect(apply_image)
    return broker


def _start_replication(
    broker: BrokerServices, context: PartitionContext, tasks: trio.Nursery
) -> None:
    settings = broker.settings.view(views.ReplicationSettings)
    channel, replicas, log_manager = broker.channel, broker.replicas, broker.log_manager
    quota = broker.replication_quotas.follower
    fetchers = ReplicaFetcherManager(
        broker.host, settings, broker.metadata, broker.peers, replicas, log_manager, quota, tasks
    )
    alter_partition = AlterPartitionManager(replicas, channel, settings)
    context.request_sync = LogFlusher(log_manager, tasks).watch
    context.note_proposal = alter_partition.note_proposal
    context.note_role = fetchers.note_role
    tasks.start_soon(alter_partition.run)
    tasks.start_soon(alter_partition.watch_for_laggards)
