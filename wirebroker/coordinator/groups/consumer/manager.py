"""Manages a shard's consumer groups. Timers and capacity accounting follow record replay."""

from collections.abc import Callable, Mapping
from typing import ClassVar

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.members import ClientInfo
from wirebroker.coordinator.groups.consumer import heartbeat, member_removal, records
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.regex_resolver import RegexResolver, TopicAuthorization
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.shard import CoordinatorRecord, CoordinatorResult
from wirebroker.metadata.image import Table
from wirebroker.protocol.messages import consumer_group_heartbeat as wire
from wirebroker.protocol.schema import Message


class ConsumerGroupManager:
    RECORDS: ClassVar[Mapping[type[Message], type[Message]]] = records.VALUE_CLASSES

    def __init__(self, context: GroupContext) -> None:
        self._context = context
        self._patterns = RegexResolver(context)
        self._image = context.image

    def heartbeat(
        self,
        request: wire.Request,
        client: ClientInfo,
        can_describe: Callable[[str], bool] | None = None,
    ) -> CoordinatorResult[wire.Response]:
        """With ACLs enabled, `can_describe` tells which topics the client may describe."""
        if can_describe and isinstance(
            group := self._context.groups.get(request.group_id), ConsumerGroup
        ):
            self._patterns.offer_authorization(
                group, TopicAuthorization(request.member_id, can_describe)
            )
        return self._context.result_builder.build(
            heartbeat.heartbeat(self._context, request, client)
        )

    def find(self, group_id: str) -> ConsumerGroup:
        return self._context.find(ConsumerGroup, group_id)

    def replay(self, record: CoordinatorRecord) -> None:
        key, value, _ = record
        assert isinstance(key, records.Key)
        groups, capacity = self._context.groups, self._context.capacity
        group = groups.get(key.group_id)
        if not isinstance(group, ConsumerGroup):
            if value is None:
                return  # Compaction can leave a tombstone without the record that it deletes.
            if isinstance(group, ClassicGroup):  # Created by replaying earlier offset commits.
                group.tear_down()
            group = groups[key.group_id] = ConsumerGroup(key.group_id)
        before = (
            group.members.get(key.member_id) if isinstance(key, records.MemberMetadataKey) else None
        )
        capacity.member_bytes -= group.size_bytes
        capacity.assigned -= group.partition_entries
        group.apply(record)
        if isinstance(key, records.EpochKey) and value is None:
            del groups[group.id]
            return
        capacity.member_bytes += group.size_bytes
        capacity.assigned += group.partition_entries
        if not self._context.is_loading:
            self._update_soft_state(group, key, before.subscription.pattern if before else "")

    def _update_soft_state(self, group: ConsumerGroup, key: records.Key, old_pattern: str) -> None:
        """Update timers and pattern resolution for a record that was just written."""
        if isinstance(key, records.CurrentAssignmentKey) and key.member_id in group.members:
            member_removal.update_rebalance_timeout(self._context, group, key.member_id)
        elif isinstance(key, records.MemberMetadataKey):
            member_removal.cancel_stale_timeouts(self._context, group, key.member_id)
            metadata = group.members.get(key.member_id)
            if old_pattern and old_pattern not in group.patterns:
                self._patterns.forget((group.id, old_pattern))
            if metadata:
                member_removal.renew_session(self._context, group, key.member_id)
                if (pattern := metadata.subscription.pattern) not in ("", old_pattern):
                    self._patterns.request((group.id, pattern))

    def on_loaded(self) -> None:
        for group in self._context.groups_of_type(ConsumerGroup):
            for member_id in group.members:
                member_removal.renew_session(self._context, group, member_id)
                member_removal.update_rebalance_timeout(self._context, group, member_id)

    def on_metadata_update(self) -> None:
        """Resolve patterns again. A group's next heartbeat detects other metadata changes."""
        old, new = self._image, self._context.image
        self._image = new
        if new.rows(Table.ACLS) is not old.rows(Table.ACLS):
            self._patterns.on_acls_changed()
        changed = new.topics_changed_since(old)
        if any((name in old.topics) != (name in new.topics) for name in changed):
            for group in self._context.groups_of_type(ConsumerGroup):
                for pattern in group.patterns:
                    self._patterns.request((group.id, pattern))
