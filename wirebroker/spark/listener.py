"""`CommitListener`: shows a streaming query's progress as a consumer group's offsets."""

import logging
import threading
from collections.abc import Mapping
from functools import partial
from uuid import UUID

import trio
from pyspark.sql.streaming.listener import (
    QueryIdleEvent,
    QueryProgressEvent,
    QueryStartedEvent,
    QueryTerminatedEvent,
    StreamingQueryListener,
)

from wirebroker.client.client import Client
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.spark.blocking import Brokers
from wirebroker.spark.errors import SetupError
from wirebroker.spark.progress import Offsets, Progress, lowest

_log = logging.getLogger(__name__)


class CommitListener(StreamingQueryListener):
    """After each batch, commits the Kafka offsets of the query with that name, or of every query.

    Spark never reads them: it resumes from its checkpoint. A commit that fails is logged, and
    tried again at the query's next event.
    """

    def __init__(
        self,
        bootstrap_servers: str,
        group: str,
        *,
        query_name: str | None = None,
        config: Mapping[str, str] | None = None,
    ) -> None:
        if not 0 < len(group.encode()) < 2**15:
            raise SetupError("A group id has 1 to 32,767 bytes.")
        self._brokers = Brokers(bootstrap_servers, config)
        self._group = group
        self._query_name = query_name
        self._may_be_misnamed = query_name is not None  # Until it is seen, or a warning is logged.
        self._by_run: dict[UUID, Offsets] = {}
        self._lock = threading.Lock()
        self._pending: dict[TopicPartition, int] = {}
        self._is_committing = False

    def onQueryStarted(self, event: QueryStartedEvent) -> None:
        if event.name == self._query_name:
            self._may_be_misnamed = False

    def onQueryProgress(self, event: QueryProgressEvent) -> None:
        if self._query_name in (None, event.progress.name):
            own = lowest(each.offsets for each in Progress.of(event.progress).sources)
            self._by_run[event.progress.runId] = own
            of_all = lowest(self._by_run.values())
            self._submit({partition: of_all[partition] for partition in own})
        elif self._may_be_misnamed:
            _log.warning(
                "Group %r gets no offsets until a query named %r runs. Query %r is not followed.",
                self._group,
                self._query_name,
                event.progress.name or str(event.progress.id),
            )
        self._may_be_misnamed = False

    def onQueryIdle(self, event: QueryIdleEvent) -> None:
        self._submit({})

    def onQueryTerminated(self, event: QueryTerminatedEvent) -> None:
        was_followed = self._by_run.pop(event.runId, None)
        self._submit(lowest(self._by_run.values()) if was_followed else {})

    def _submit(self, offsets: Offsets) -> None:
        """In another thread, since Spark has one for all the streaming listeners of a process."""
        with self._lock:
            self._pending |= offsets
            if self._pending and not self._is_committing:
                self._is_committing = True
                # Not a daemon, so that a job's last commit is finished when the job ends.
                threading.Thread(target=self._commit_pending, daemon=False).start()

    def _commit_pending(self) -> None:
        while True:
            with self._lock:
                offsets, self._pending = self._pending, {}
                if not offsets:
                    self._is_committing = False
                    return
            try:
                trio.run(self._brokers.call, partial(self._commit, offsets))
            except ApiError as error:
                _log.warning("Group %r lags the query: %s", self._group, error.message)
                with self._lock:
                    if not self._pending:  # Newer offsets are worth another attempt at once.
                        self._pending, self._is_committing = offsets, False
                        return
                    self._pending = offsets | self._pending

    async def _commit(self, offsets: Offsets, client: Client) -> None:
        try:
            await client.commit(self._group, offsets)
        except ApiError as error:
            if error.code != ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
                raise
            # A deleted topic must not hold up the others for good.
            names = {topic.name for topic in await client.topics()}
            if not (kept := {at: each for at, each in offsets.items() if at.topic in names}):
                raise
            await client.commit(self._group, kept)
