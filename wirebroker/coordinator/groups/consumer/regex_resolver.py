"""Resolves subscriptions' regular expressions to topics, a few topic names at a time."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from wirebroker.config.acl_views import AclSettings
from wirebroker.coordinator.groups.consumer import target_assignment
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup, topic_names_bytes
from wirebroker.coordinator.groups.consumer.group_delta import GroupDelta
from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.patterns import compile_re2

_NAMES_PER_SLICE = 128
_INSTRUCTIONS_PER_SLICE = 20_000
_RETRY_MS = 10_000

Job = tuple[str, str]  # A group id and one of the group's patterns.


class TopicAuthorization(NamedTuple):
    member_id: str
    can_describe: Callable[[str], bool]


def _pattern_of(group: ConsumerGroup, authorization: TopicAuthorization) -> str:
    metadata = group.members.get(authorization.member_id)
    return metadata.subscription.pattern if metadata else ""


class Matcher(NamedTuple):
    matches: Callable[[str], bool]
    names_per_slice: int


def compile_pattern(pattern: str) -> Matcher:
    matches, size = compile_re2(pattern)
    return Matcher(matches, min(max(_INSTRUCTIONS_PER_SLICE // size, 1), _NAMES_PER_SLICE))


class RegexResolver:
    def __init__(self, context: GroupContext) -> None:
        self._context = context
        self._queue: dict[Job, None] = {}
        # The topics already tested against each pattern. Only new ones need testing.
        self._tested: dict[Job, Mapping[str, object]] = {}
        # With ACLs enabled, a pattern matches only topics that one chosen subscriber may describe.
        self._authorizations: dict[Job, TopicAuthorization] = {}
        self._postponed: dict[Job, None] = {}
        self._slices: Iterator[None] | None = None

    def request(self, job: Job) -> None:
        self._queue[job] = None
        if self._work not in self._context.timers:
            self._context.schedule(0, self._work)

    def forget(self, job: Job) -> None:
        for jobs in (self._queue, self._tested, self._authorizations, self._postponed):
            jobs.pop(job, None)

    def offer_authorization(self, group: ConsumerGroup, authorization: TopicAuthorization) -> None:
        """Use the first subscriber's permissions for as long as it subscribes to the pattern."""
        if pattern := _pattern_of(group, authorization):
            job = group.id, pattern
            if (
                job not in self._authorizations
                or _pattern_of(group, self._authorizations[job]) != pattern
            ):
                self._authorizations[job] = authorization
                self.request(job)

    def on_acls_changed(self) -> None:
        """Resolve every pattern again under the new ACLs."""
        for job in self._authorizations:
            self.request(job)

    def _work(self) -> None:
        if self._slices is None and self._queue:
            job = next(iter(self._queue))
            del self._queue[job]
            self._slices = self._resolve(job)
        if self._slices is not None:
            try:
                next(self._slices)
            except StopIteration:
                self._slices = None
        if self._slices is not None or self._queue:
            self._context.schedule(0, self._work)

    def _group_of(self, job: Job) -> ConsumerGroup | None:
        group = self._context.groups.get(job[0])
        return group if isinstance(group, ConsumerGroup) and job[1] in group.patterns else None

    def _resolve(self, job: Job) -> Iterator[None]:
        pattern, image, group = job[1], self._context.image, self._group_of(job)
        authorization = self._authorizations.get(job)
        has_acls = self._context.broker_settings.view(AclSettings).authorizer_class_name
        if group is None or (has_acls and authorization is None):
            return
        tested = {} if authorization else self._tested.pop(job, {})
        found = {
            n for n in group.resolved_patterns.get(pattern, ()) if n in tested and n in image.topics
        }
        try:
            matcher = compile_pattern(pattern)
            for count, name in enumerate(sorted(image.topics.keys() - tested.keys()), 1):
                if matcher.matches(name) and (
                    authorization is None or authorization.can_describe(name)
                ):
                    found.add(name)
                if count % matcher.names_per_slice == 0:
                    yield
            if group := self._group_of(job):
                self._tested[job] = image.topics
                self._store(job, group, frozenset(found), image.version)
        except ApiError:  # The shard is at capacity, which has been logged.
            self._postpone(job)

    def _store(self, job: Job, group: ConsumerGroup, found: frozenset[str], version: int) -> None:
        context, pattern = self._context, job[1]
        if group.resolved_patterns.get(pattern) == found:
            return
        before = group.resolved_patterns.get(pattern, frozenset())
        context.capacity.check_member_bytes(topic_names_bytes(found) - topic_names_bytes(before))
        delta = GroupDelta(group)
        delta.set_resolved_pattern(pattern, found, version, context.clock.wall_ms())
        if found != before:
            target_assignment.bump_group_epoch(delta, context.image)
        context.result_builder.add_records(*delta.records, undo=lambda: self._postpone(job))

    def _postpone(self, job: Job) -> None:
        self._tested.pop(job, None)
        self._postponed[job] = None
        if self._retry not in self._context.timers:
            self._context.schedule(_RETRY_MS, self._retry)

    def _retry(self) -> None:
        jobs, self._postponed = self._postponed, {}
        for job in jobs:
            self.request(job)
