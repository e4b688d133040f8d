"""A request that is being served, and its entry in the request log once it has a reply.

Produce and Fetch are most of the traffic, so they are read directly and not by the general walk.
"""

import time
from itertools import islice
from typing import Any

from wirebroker.api.request_context import RequestContext
from wirebroker.devtools.control.error_injection import resources_of, session_of
from wirebroker.devtools.control.error_replies import error_codes_in
from wirebroker.devtools.control.request_log import (
    DROPPED,
    KEPT_CHARACTERS,
    KEPT_NAMES,
    Exchange,
    RequestLog,
    abbreviated,
)
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import fetch, produce, share_fetch
from wirebroker.protocol.schema import ApiRequest, Message


class OpenExchange:
    __slots__ = ("_began_s", "_context", "_groups", "_request", "_topics", "fault_id")

    def __init__(self, context: RequestContext, request: ApiRequest[Any]) -> None:
        """Names are looked up now, since the request may delete its topics or close its session."""
        self.fault_id: int | None = None
        self._context, self._request = context, request
        self._began_s = time.perf_counter()
        self._groups: tuple[str, ...] = ()
        names = context.broker.metadata.image.topic_names
        topics: list[str | None] = []
        if isinstance(request, produce.Request):
            for sent in request.topic_data:
                topics.append(sent.name or names.get(sent.topic_id))
        elif isinstance(request, fetch.Request):
            if session := session_of(context, request):  # It may have thousands of idle topics.
                for topic in islice(session.topics, KEPT_NAMES):
                    topics.append(names.get(topic) if isinstance(topic, bytes) else topic)
            for asked in request.topics:
                topics.append(asked.topic or names.get(asked.topic_id))
        else:
            resources = resources_of(context, request)
            topics += (resource.topic for resource in resources)
            self._groups = abbreviated([resource.group for resource in resources])
        self._topics = abbreviated(topics)

    def close(self, log: RequestLog, reply: Message | None) -> Exchange:
        """Also adds the records' bytes to their topics' totals."""
        may_have_errors = reply is not None
        if isinstance(self._request, produce.Request):
            self._count_bytes_in(log, self._request)
            may_have_errors = isinstance(reply, produce.Response) and _has_errors(reply)
        elif isinstance(reply, fetch.Response):
            may_have_errors = self._count_bytes_out(log, reply) or bool(reply.error_code)
        elif isinstance(reply, share_fetch.Response):
            self._count_bytes_out(log, reply)
        if not (reply and may_have_errors):
            return self._exchange(log, ())
        codes = dict.fromkeys(error_codes_in(reply, self._context.version))
        return self._exchange(log, tuple(ErrorCode(code).name for code in codes))

    def close_as_dropped(self, log: RequestLog) -> Exchange:
        return self._exchange(log, (DROPPED,))

    def _exchange(self, log: RequestLog, errors: tuple[str, ...]) -> Exchange:
        context = self._context
        return Exchange(
            log.count + 1,
            time.time_ns() // 1_000_000,
            context.broker.metadata.node_id,
            context.client_id[:KEPT_CHARACTERS],
            context.caller.address,
            self._request.NAME,
            context.version,
            self._topics,
            self._groups,
            errors,
            (time.perf_counter() - self._began_s) * 1000,
            self.fault_id,
        )

    def _count_bytes_in(self, log: RequestLog, request: produce.Request) -> None:
        image = self._context.broker.metadata.image
        for topic in request.topic_data:
            if (name := topic.name or image.topic_names.get(topic.topic_id, "")) in image.topics:
                totals = log.topic_totals(name, image.topics)
                for partition in topic.partition_data:
                    totals.bytes_in += len(partition.records or b"")

    def _count_bytes_out(
        self, log: RequestLog, reply: fetch.Response | share_fetch.Response
    ) -> bool:
        """Returns whether a partition has an error."""
        image, has_error = self._context.broker.metadata.image, False
        for topic in reply.responses:
            name, size = getattr(topic, "topic", "") or image.topic_names.get(topic.topic_id, ""), 0
            for partition in topic.partitions:
                size += len(partition.records or b"")
                has_error = has_error or partition.error_code != 0
            if name in image.topics:
                log.topic_totals(name, image.topics).bytes_out += size
        return has_error


def _has_errors(reply: produce.Response) -> bool:
    for topic in reply.responses:
        for partition in topic.partition_responses:
            if partition.error_code:
                return True
    return False
