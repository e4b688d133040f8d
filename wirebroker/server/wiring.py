"""Builds a broker's services and connects them to each other."""

from contextlib import ExitStack

import trio

from wirebroker.api.decompressor import Decompressor
from wirebroker.api.dispatch import LocalCaller, dispatch_local, find_apis
from wirebroker.api.request_context import BrokerServices, Hooks
from wirebroker.config import views
from wirebroker.config.acl_views import AclSettings
from wirebroker.config.security_views import QuotaSettings
from wirebroker.controller.broker_lifecycle import BrokerLifecycle
from wirebroker.controller.controller import Controller
from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.controller.producer_ids import ProducerIdManager
from wirebroker.host.machine import Host
from wirebroker.metadata.cache import MetadataCache
from wirebroker.peers.peers import Peers
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.replica.alter_log_dirs_manager import AlterLogDirsManager
from wirebroker.replica.alter_partition_manager import AlterPartitionManager
from wirebroker.replica.directory_policy import DirectoryPolicy
from wirebroker.replica.fetch_session_cache import FetchSessionCache
from wirebroker.replica.log_flusher import LogFlusher
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import PartitionContext
from wirebroker.replica.purgatory import Purgatory
from wirebroker.replica.replica_fetcher_manager import ReplicaFetcherManager
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.replica.replication_quota import ReplicationQuotas
from wirebroker.server.coordinators import start_group_coordinator, start_transaction_coordinator
from wirebroker.server.policies import start_authorizer, start_quotas
from wirebroker.server.resources import BrokerResources
from wirebroker.server.shares import LazyShareProvider
from wirebroker.txn.verification import TransactionVerifier


def build_services(
    host: Host,
    resources: BrokerResources,
    lifecycle: BrokerLifecycle,
    context: PartitionContext,
    replicas: ReplicaManager,
    log_manager: LogManager,
    hooks: Hooks,
    tasks: trio.Nursery,
    cleanup: ExitStack,
) -> BrokerServices:
    settings = resources.settings
    settings.has_schema_registry = hooks.validate_schema_ids is not None
    network = settings.view(views.NetworkSettings)
    local_caller = LocalCaller(network.inter_broker_listener_name)

    async def dispatch(request: ApiRequest[ResponseT]) -> ResponseT:
        return await dispatch_local(broker, local_caller, request)

    peers = Peers(
        host,
        lifecycle.node_id,
        lifecycle.cluster_id,
        dispatch=dispatch,
        find=lifecycle.find_peer,
        changed=lifecycle.changed,
        timeout_ms=network.request_timeout_ms,
        connector=resources.connector,
    )
    cleanup.callback(peers.close)
    metadata = MetadataCache(lifecycle.node_id)
    channel = ControllerChannel(metadata, peers, lifecycle)
    slots = settings.view(views.FetchSettings).max_incremental_fetch_session_cache_slots
    producer_ids = ProducerIdManager(channel)
    shares = LazyShareProvider(lambda: broker, tasks)
    controller = Controller(settings, host.random)
    broker = BrokerServices(
        host=host,
        settings=settings,
        apis=find_apis(),
        ready=trio.Event(),
        peers=peers,
        metadata=metadata,
        channel=channel,
        controller=controller,
        authorizer=start_authorizer(settings.view(AclSettings), metadata, controller),
        quotas=start_quotas(settings.view(QuotaSettings), host, metadata),
        producer_ids=producer_ids,
        replicas=replicas,
        purgatory=Purgatory(),
        log_manager=log_manager,
        alter_log_dirs=AlterLogDirsManager(
            replicas, log_manager, channel, DirectoryPolicy(settings.view(views.DirectorySettings))
        ),
        replication_quotas=ReplicationQuotas(settings.view(views.ThrottleSettings), host),
        fetch_sessions=FetchSessionCache(slots, host.random),
        groups=start_group_coordinator(host, settings, replicas, tasks, hooks.group_listener),
        transactions=start_transaction_coordinator(
            host,
            settings,
            replicas,
            metadata,
            peers,
            producer_ids,
            tasks,
            hooks.transaction_listener,
        ),
        verifier=TransactionVerifier(
            settings.view(views.TransactionSettings), replicas, metadata, peers, host
        ),
        shares=shares,
        decompressor=Decompressor(host),
        interceptor=hooks.interceptor,
        validate_schema_ids=hooks.validate_schema_ids,
    )
    tasks.start_soon(broker.purgatory.run)
    _start_replication(broker, context, tasks)

    def apply_image() -> None:
        settings.reconfigure(metadata.image.broker_overrides(metadata.node_id))
        broker.replication_quotas.reconfigure()
        replicas.on_metadata_update(metadata.image)
        broker.groups.on_metadata_update(metadata.image)
        broker.transactions.on_metadata_update(metadata.image)
        shares.on_metadata_update(metadata.image)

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
    alter_partition = AlterPartitionManager(context, channel, settings)
    context.request_sync = LogFlusher(log_manager, tasks).watch
    context.submit_isr_change = alter_partition.submit
    context.on_role_change = fetchers.on_role_change
    tasks.start_soon(alter_partition.run)
    tasks.start_soon(alter_partition.shrink_isrs_periodically)
