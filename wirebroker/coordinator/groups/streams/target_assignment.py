"""Computes a streams group's target assignment, and builds the records that store it."""

from collections.abc import Iterable, Mapping

from wirebroker.config.streams_views import StreamsGroupSettings
from wirebroker.coordinator.groups.streams import records
from wirebroker.coordinator.groups.streams.assignor import assign
from wirebroker.coordinator.groups.streams.configured_topology import ConfiguredTopology
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.members import StreamsMember
from wirebroker.coordinator.groups.streams.tasks import NO_TASKS, Task, Tasks
from wirebroker.coordinator.groups.streams.topology import Topology
from wirebroker.coordinator.shard import CoordinatorRecord

_STANDBYS, _TAGS = "num.standby.replicas", "rack.aware.assignment.tags"


def assignment_inputs(
    topology: Topology, configured: ConfiguredTopology, settings: StreamsGroupSettings
) -> records.AssignmentInputs:
    configs = {_STANDBYS: str(settings.streams_num_standby_replicas)}
    if tags := settings.streams_rack_aware_assignment_tags:
        configs[_TAGS] = ",".join(tags)
    validated = records.NOT_VALIDATED if configured.error_status else topology.epoch
    return records.AssignmentInputs(configured.metadata_hash, validated, configs)


def compute_targets(
    members: Iterable[StreamsMember],
    topology: Topology,
    configured: ConfiguredTopology,
    inputs: records.AssignmentInputs,
) -> Mapping[str, Tasks]:
    if configured.error_status:
        return {member.id: NO_TASKS for member in members}
    tasks = [Task(name, n) for name, count in configured.task_counts.items() for n in range(count)]
    stateful = [t for t in tasks if topology.subtopologies[t.subtopology].state_changelog_topics]
    return assign(members, tasks, stateful, int(inputs.configs.get(_STANDBYS, 0)))


def target_records(
    group: StreamsGroup, epoch: int, old: Mapping[str, Tasks], new: Mapping[str, Tasks]
) -> list[CoordinatorRecord]:
    changed = [
        records.target_assignment_record(group.id, member_id, target)
        for member_id, target in new.items()
        if target != old.get(member_id)
    ]
    return [
        *changed,
        records.assignment_epoch_record(group.id, epoch, group.context.clock.wall_ms()),
    ]
