"""Starts the group coordinator."""

import trio

from wirebroker.config.settings import Settings
from wirebroker.config.views import GroupSettings
from wirebroker.coordinator.groups.capacity import Limits
from wirebroker.coordinator.groups.shard import FORMATS, GroupShard
from wirebroker.coordinator.runtime import Runtime
from wirebroker.host.machine import Host
from wirebroker.protocol.topics import OFFSETS_TOPIC
from wirebroker.replica.replica_manager import Replicas


def start_groups(
    host: Host, settings: Settings, replicas: Replicas, tasks: trio.Nursery
) -> Runtime[GroupShard]:
    view = settings.view(GroupSettings)
    return Runtime(
        OFFSETS_TOPIC,
        FORMATS,
        lambda _partition, _epoch: GroupShard(settings, host, host.random, Limits()),
        replicas=replicas,
        clock=host,
        tasks=tasks,
        timeout_ms=view.offsets_commit_timeout_ms,
    )
