"""A streams group's records in the offsets topic: Kafka's six record types."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from wirebroker.coordinator.groups.streams.members import (
    CurrentAssignment,
    MemberMetadata,
    MemberState,
)
from wirebroker.coordinator.groups.streams.tasks import Task, Tasks, by_subtopology, read_tasks
from wirebroker.coordinator.groups.streams.topology import Topology
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.messages import streams_group_records as stored
from wirebroker.protocol.schema import Message

EpochKey = stored.StreamsGroupMetadataKey
EpochValue = stored.StreamsGroupMetadataValue
TopologyKey = stored.StreamsGroupTopologyKey
TopologyValue = stored.StreamsGroupTopologyValue
AssignmentEpochKey = stored.StreamsGroupTargetAssignmentMetadataKey
AssignmentEpochValue = stored.StreamsGroupTargetAssignmentMetadataValue
MemberMetadataKey = stored.StreamsGroupMemberMetadataKey
MemberMetadataValue = stored.StreamsGroupMemberMetadataValue
TargetAssignmentKey = stored.StreamsGroupTargetAssignmentMemberKey
TargetAssignmentValue = stored.StreamsGroupTargetAssignmentMemberValue
CurrentAssignmentKey = stored.StreamsGroupCurrentMemberAssignmentKey
CurrentAssignmentValue = stored.StreamsGroupCurrentMemberAssignmentValue

GroupKey = EpochKey | TopologyKey | AssignmentEpochKey
MemberKey = MemberMetadataKey | TargetAssignmentKey | CurrentAssignmentKey

VALUE_CLASSES: Mapping[type[Message], type[Message]] = {
    EpochKey: EpochValue,
    TopologyKey: TopologyValue,
    AssignmentEpochKey: AssignmentEpochValue,
    MemberMetadataKey: MemberMetadataValue,
    TargetAssignmentKey: TargetAssignmentValue,
    CurrentAssignmentKey: CurrentAssignmentValue,
}

NOT_VALIDATED = -1


class AssignmentInputs(NamedTuple):
    """The inputs of a target assignment other than the members. A change bumps the group epoch."""

    metadata_hash: int = 0
    validated_topology_epoch: int = NOT_VALIDATED
    configs: Mapping[str, str] = {}


def epoch_record(group_id: str, epoch: int, inputs: AssignmentInputs) -> CoordinatorRecord:
    configs = [stored.LastAssignmentConfig(*pair) for pair in sorted(inputs.configs.items())]
    value = EpochValue(epoch, inputs.metadata_hash, inputs.validated_topology_epoch, configs)
    return CoordinatorRecord(EpochKey(group_id), value)


def read_assignment_inputs(value: EpochValue) -> AssignmentInputs:
    configs = {each.key: each.value for each in value.last_assignment_configs or ()}
    return AssignmentInputs(value.metadata_hash, value.validated_topology_epoch, configs)


def topology_record(group_id: str, topology: Topology) -> CoordinatorRecord:
    value = TopologyValue(topology.epoch, list(topology.subtopologies.values()))
    return CoordinatorRecord(TopologyKey(group_id), value)


def assignment_epoch_record(group_id: str, epoch: int, at_ms: int) -> CoordinatorRecord:
    return CoordinatorRecord(AssignmentEpochKey(group_id), AssignmentEpochValue(epoch, at_ms))


def member_metadata_record(
    group_id: str, member_id: str, metadata: MemberMetadata
) -> CoordinatorRecord:
    value = MemberMetadataValue(
        metadata.instance_id,
        metadata.rack_id,
        metadata.client_id,
        metadata.client_host,
        metadata.rebalance_timeout_ms,
        metadata.topology_epoch,
        metadata.process_id,
        stored.Endpoint(*metadata.endpoint) if metadata.endpoint else None,
        [stored.KeyValue(*pair) for pair in sorted(metadata.tags.items())],
    )
    return CoordinatorRecord(MemberMetadataKey(group_id, member_id), value)


def read_member_metadata(value: MemberMetadataValue) -> MemberMetadata:
    endpoint = value.user_endpoint
    return MemberMetadata(
        value.instance_id,
        value.rack_id,
        value.client_id,
        value.client_host,
        value.rebalance_timeout_ms,
        value.topology_epoch,
        value.process_id,
        (endpoint.host, endpoint.port) if endpoint else None,
        {tag.key: tag.value for tag in value.client_tags},
    )


def target_assignment_record(group_id: str, member_id: str, target: Tasks) -> CoordinatorRecord:
    active, standby = ([stored.TaskIds(*each) for each in by_subtopology(role)] for role in target)
    return CoordinatorRecord(
        TargetAssignmentKey(group_id, member_id), TargetAssignmentValue(active, standby)
    )


def read_target_assignment(value: TargetAssignmentValue) -> Tasks:
    return Tasks(read_tasks(value.active_tasks), read_tasks(value.standby_tasks))


def current_assignment_record(
    group_id: str, member_id: str, current: CurrentAssignment
) -> CoordinatorRecord:
    def with_epochs(tasks: Iterable[Task]) -> list[stored.RequestedTaskIds]:
        since = current.assignment_epochs
        return [
            stored.RequestedTaskIds(name, partitions, [since[Task(name, n)] for n in partitions])
            for name, partitions in by_subtopology(tasks)
        ]

    def without_epochs(tasks: Iterable[Task]) -> list[stored.RequestedTaskIds]:
        return [stored.RequestedTaskIds(*each) for each in by_subtopology(tasks)]

    value = CurrentAssignmentValue(
        current.epoch,
        current.previous_epoch,
        current.state,
        active_tasks=with_epochs(current.assigned.active),
        standby_tasks=without_epochs(current.assigned.standby),
        active_tasks_pending_revocation=with_epochs(current.pending_revocation.active),
        standby_tasks_pending_revocation=without_epochs(current.pending_revocation.standby),
    )
    return CoordinatorRecord(CurrentAssignmentKey(group_id, member_id), value)


def read_current_assignment(value: CurrentAssignmentValue) -> CurrentAssignment:
    assignment_epochs = {}
    for each in (*value.active_tasks, *value.active_tasks_pending_revocation):
        epochs = each.assignment_epochs
        if epochs is None or len(epochs) != len(each.partitions):  # Kafka 4.1 stored none.
            epochs = [value.member_epoch] * len(each.partitions)
        for partition, epoch in zip(each.partitions, epochs, strict=True):
            assignment_epochs[Task(each.subtopology_id, partition)] = epoch
    return CurrentAssignment(
        value.member_epoch,
        value.previous_member_epoch,
        # Treat an unknown state as UNRELEASED_TASKS, so that the member is reconciled again.
        next(
            (state for state in MemberState if state == value.state), MemberState.UNRELEASED_TASKS
        ),
        Tasks(read_tasks(value.active_tasks), read_tasks(value.standby_tasks)),
        Tasks(
            read_tasks(value.active_tasks_pending_revocation),
            read_tasks(value.standby_tasks_pending_revocation),
        ),
        assignment_epochs,
    )


def member_tombstones(group_id: str, member_id: str) -> list[CoordinatorRecord]:
    """In the order that Kafka requires on loading, as are those of `group_tombstones`."""
    keys = (CurrentAssignmentKey, TargetAssignmentKey, MemberMetadataKey)
    return [CoordinatorRecord(key(group_id, member_id), None) for key in keys]


def group_tombstones(group_id: str) -> list[CoordinatorRecord]:
    return [
        CoordinatorRecord(key(group_id), None)
        for key in (AssignmentEpochKey, EpochKey, TopologyKey)
    ]
