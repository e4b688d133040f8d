"""Starts the group coordinator."""

import trio

from wirebroker.config.settings import Settings
from wirebroker.config.views import GroupSettings
from wirebroker.coordinator.groups.capacity import GroupLimits
from wirebroker.coordinator.groups.shard import FORMATS, GroupShard
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.host.machine import Host
from wirebroker.protocol.topics import OFFSETS_TOPIC
from wirebroker.replica.replica_manager import ReplicaManager


def start_groups(
    host: Host, settings: Settings, replicas: ReplicaManager, tasks: trio.Nursery
) -> CoordinatorRuntime[GroupShard]:
    view = settings.view(GroupSettings)
    return CoordinatorRuntime(
        OFFSETS_TOPIC,
        FORMATS,
        lambda _partition, _epoch: GroupShard(settings, host, host.random, GroupLimits()),
        replicas=replicas,
        clock=host,
        tasks=tasks,
        timeout_ms=view.offsets_commit_timeout_ms,
    )
