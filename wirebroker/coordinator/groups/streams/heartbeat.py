"""StreamsGroupHeartbeat, for a member that joins or stays in the group.

It updates the member's metadata, bumps the group epoch and computes a target assignment if needed,
then takes one reconciliation step. No state changes until all validation has passed.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wirebroker.coordinator.groups.assignment_checks import in_assignment_interval
from wirebroker.coordinator.groups.streams import membership, records, target_assignment, timers
from wirebroker.coordinator.groups.streams.configured_topology import ConfiguredTopology
from wirebroker.coordinator.groups.streams.endpoints import endpoints_changed, list_endpoints
from wirebroker.coordinator.groups.streams.group import StreamsGroup
from wirebroker.coordinator.groups.streams.members import StreamsMember, TaskOffsets
from wirebroker.coordinator.groups.streams.memory_usage import size_of_task_offsets, sizes_of
from wirebroker.coordinator.groups.streams.reconciliation import reconcile
from wirebroker.coordinator.groups.streams.requests import Heartbeat
from wirebroker.coordinator.groups.streams.statuses import StatusCode
from wirebroker.coordinator.groups.streams.tasks import NO_TASKS, Tasks, by_subtopology
from wirebroker.coordinator.groups.streams.topology import Topology
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import streams_group_heartbeat as wire
from wirebroker.protocol.messages.create_topics import CreatableTopic


class StreamsHeartbeatResult(NamedTuple):
    response: wire.Response
    topics_to_create: Sequence[CreatableTopic] = ()


class HeartbeatHandler:
    def __init__(
        self, group: StreamsGroup, heartbeat: Heartbeat, first: Sequence[CoordinatorRecord] = ()
    ) -> None:
        """`first` is records to write before the heartbeat's own."""
        self._group, self._heartbeat, self._request = group, heartbeat, heartbeat.request
        self._settings = group.settings
        self._records = list(first)
        self._statuses: list[wire.Status] = []
        self._targets: Mapping[str, Tasks] = group.target_assignments
        self._replaced: StreamsMember | None = None
        delay_ms = self._settings.streams_initial_rebalance_delay_ms
        self._starts_initial_delay = delay_ms > 0 and not (
            group.members or timers.in_initial_delay(group)
        )

    def run(self) -> StreamsHeartbeatResult:
        group, heartbeat = self._group, self._heartbeat
        before = self._find_sender()
        member = before._replace(metadata=heartbeat.updated_metadata(before.metadata))
        if member.metadata != before.metadata:
            self._records.append(
                records.member_metadata_record(group.id, member.id, member.metadata)
            )
        topology = self._resolve_topology(member)
        configured = group.refresh_configured_topology(topology, group.context.image)
        if not configured.error_status:
            heartbeat.check_tasks_exist(configured.task_counts)
        member = member._replace(task_offsets=heartbeat.updated_task_offsets(before.task_offsets))

        assignment_epoch = self._update_target_assignment(before, member, topology, configured)
        self._check_capacity(before, member)
        target = self._targets.get(member.id, NO_TASKS)
        current = reconcile(member, heartbeat.owned, target, assignment_epoch, group.members)
        member = member._replace(current=current)
        if current != before.current:
            self._records.append(records.current_assignment_record(group.id, member.id, current))

        self._apply(before, member)
        self._statuses += self._warnings(member, configured)
        return StreamsHeartbeatResult(
            self._respond(before, member, topology), configured.missing_topics
        )

    def _find_sender(self) -> StreamsMember:
        group = self._group
        if not self._heartbeat.is_joining:
            member = membership.validate_member(group, self._request)
            membership.check_epoch(member, self._heartbeat)
            return member
        member, self._replaced = membership.join(group, self._request)
        if self._replaced:
            inherited = group.target_assignments.get(self._replaced.id, NO_TASKS)
            self._targets = {**group.target_assignments, member.id: inherited}
            self._records += records.member_tombstones(group.id, self._replaced.id)
            self._records.append(
                records.member_metadata_record(group.id, member.id, member.metadata)
            )
            self._records.append(records.target_assignment_record(group.id, member.id, inherited))
        return member

    def _resolve_topology(self, member: StreamsMember) -> Topology:
        known, given = self._group.topology, self._heartbeat.topology
        if known is None:
            if given is None:
                message = "The group's topology was lost with part of its log. Rejoin the group."
                raise ApiError(ErrorCode.FENCED_MEMBER_EPOCH, message)
            self._records.append(records.topology_record(self._group.id, given))
            return given
        if given and given.epoch >= known.epoch and not given.is_same_as(known):
            raise ApiError(
                ErrorCode.INVALID_REQUEST,
                "The topology differs from the group's, which cannot be changed. "
                "Delete the group first, or use another application.id.",
            )
        if (epoch := member.metadata.topology_epoch) < known.epoch:
            detail = f"The member has topology epoch {epoch}, and the group has {known.epoch}."
            self._statuses.append(StatusCode.STALE_TOPOLOGY.with_detail(detail))
        return known

    def _update_target_assignment(
        self,
        before: StreamsMember,
        member: StreamsMember,
        topology: Topology,
        configured: ConfiguredTopology,
    ) -> int:
        """Bump the group epoch and compute a target assignment if needed.

        Returns the resulting assignment epoch.
        """
        group, inputs = (
            self._group,
            target_assignment.assignment_inputs(topology, configured, self._settings),
        )
        if self._request.instance_id is None:
            has_changed = member.metadata != before.metadata
        else:  # A static member rejoins with a new client id, which needs no rebalance.
            has_changed = member.metadata.assignor_inputs != before.metadata.assignor_inputs
        epoch = group.epoch
        if has_changed or inputs != group.assignment_inputs:
            epoch += 1
            self._records.append(records.epoch_record(group.id, epoch, inputs))

        if epoch <= group.assignment_epoch:
            return group.assignment_epoch
        if setting := self._setting_that_delays():
            detail = f"The next assignment waits for {setting} to pass."
            self._statuses.append(StatusCode.ASSIGNMENT_DELAYED.with_detail(detail))
            return group.assignment_epoch
        if not self._assign(epoch, member, topology, configured, inputs):
            detail = "The next assignment does not fit in max.message.bytes of __consumer_offsets."
            self._statuses.append(StatusCode.ASSIGNMENT_DELAYED.with_detail(detail))
            return group.assignment_epoch
        return epoch

    def _assign(
        self,
        epoch: int,
        member: StreamsMember,
        topology: Topology,
        configured: ConfiguredTopology,
        inputs: records.AssignmentInputs,
    ) -> bool:
        """Compute the target assignment. Returns whether it is small enough to store."""
        group = self._group
        if group.size_check.has_rejected(group.context, epoch):
            return False
        new = target_assignment.compute_targets(
            self._members_with(member), topology, configured, inputs
        )
        changes = target_assignment.target_records(group, epoch, self._targets, new)
        current = [records.current_assignment_record(group.id, member.id, member.current)]
        if not group.size_check.fits(group.context, epoch, changes, self._records, current):
            return False
        self._targets = new
        self._records += changes
        return True

    def _setting_that_delays(self) -> str | None:
        if self._starts_initial_delay or timers.in_initial_delay(self._group):
            return "streams.initial.rebalance.delay.ms"
        group, interval_ms = self._group, self._settings.streams_assignment_interval_ms
        if in_assignment_interval(
            group.assignment_timestamp_ms, group.context.clock.wall_ms(), interval_ms
        ):
            return "streams.assignment.interval.ms"
        return None

    def _members_with(self, member: StreamsMember) -> list[StreamsMember]:
        """The members as they will be once this heartbeat's records are replayed."""
        gone = (member.id, self._replaced and self._replaced.id)
        return [*(other for other in self._group.members if other.id not in gone), member]

    def _check_capacity(self, before: StreamsMember, member: StreamsMember) -> None:
        """Excludes the current assignment, so that groups reconcile even in a full shard."""
        sizes = dict(sizes_of(self._records))
        if member.task_offsets is not before.task_offsets:
            sizes |= size_of_task_offsets(member.id, member.task_offsets)
        self._group.memory_usage.check(sizes)

    def _apply(self, before: StreamsMember, member: StreamsMember) -> None:
        group, settings = self._group, self._settings
        if self._records:
            group.context.result_builder.add_records(*self._records, undo=self._undo)
        if member.id in group.members:
            timers.renew_session(group, member.id, settings.streams_session_timeout_ms)
        if self._starts_initial_delay:
            timers.start_initial_delay(group, settings.streams_initial_rebalance_delay_ms)
        if self._request.shutdown_application:
            group.shutdown_requested_by = group.shutdown_requested_by or member.id
        # A new group is created by replaying its records, and starts with no soft state.
        if group.context.groups.get(group.id) is group:
            group.endpoints_epoch += endpoints_changed(before, member)
            if member.task_offsets is not before.task_offsets:
                group.set_task_offsets(member.id, member.task_offsets)

    def _undo(self) -> None:
        if not self._group.members:
            self._group.shutdown_requested_by = None
        if self._starts_initial_delay:
            timers.cancel_initial_delay(self._group)
        if self._request.member_id not in self._group.members:
            self._group.set_task_offsets(self._request.member_id, TaskOffsets())

    def _warnings(
        self, member: StreamsMember, configured: ConfiguredTopology
    ) -> Iterator[wire.Status]:
        if configured.error_status:
            yield configured.error_status
        if requester := self._group.shutdown_requested_by:
            detail = f"Member {requester} requested a shutdown of the whole application."
            yield StatusCode.SHUTDOWN_APPLICATION.with_detail(detail)
        required = self._settings.streams_rack_aware_assignment_tags
        if lacking := [f"client.tag.{tag}" for tag in required if tag not in member.metadata.tags]:
            detail = f"The group expects its members to set {', '.join(lacking)}."
            yield StatusCode.MISSING_CLIENT_TAGS.with_detail(detail)

    def _respond(
        self, before: StreamsMember, member: StreamsMember, topology: Topology
    ) -> wire.Response:
        group, settings, assigned = self._group, self._settings, member.current.assigned
        response = wire.Response(
            member_id=member.id,
            member_epoch=member.current.epoch,
            heartbeat_interval_ms=settings.streams_heartbeat_interval_ms,
            task_offset_interval_ms=settings.streams_task_offset_interval_ms,
            acceptable_recovery_lag=settings.streams_acceptable_recovery_lag,
            status=self._statuses,
            endpoint_information_epoch=group.endpoints_epoch,
        )
        # Kafka sends a changed assignment only once, so if that response is lost the new tasks
        # never run. Send it again.
        missed_a_reply = self._heartbeat.owned not in (None, assigned)
        if self._heartbeat.is_joining or missed_a_reply or assigned != before.current.assigned:
            response.active_tasks, response.standby_tasks = (
                [wire.TaskIds(*each) for each in by_subtopology(role)] for role in assigned
            )
            response.warmup_tasks = []
        is_behind = self._request.endpoint_information_epoch != group.endpoints_epoch
        if is_behind or endpoints_changed(before, member):
            members, image = self._members_with(member), group.context.image
            response.partitions_by_user_endpoint = list_endpoints(members, topology, image)
        return response
