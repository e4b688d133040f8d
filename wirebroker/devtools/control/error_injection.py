"""Answers a request with a fault's error. The part that gets it is applied only if asked."""

from collections.abc import Awaitable, Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from wirebroker.api.request_context import CloseConnectionQuietly, RequestContext
from wirebroker.devtools.control.error_replies import ErrorResponseBuilder, merge
from wirebroker.devtools.control.faults import Fault, is_top_level_error
from wirebroker.devtools.control.request_resources import RequestInspector, RequestResource
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import fetch, metadata, produce
from wirebroker.protocol.schema import NO_ID, ApiRequest, Message
from wirebroker.replica.fetch_session import FINAL_EPOCH, INITIAL_EPOCH, FetchSession
from wirebroker.replica.idle_partitions import PartitionKey

_FIRST_FETCH_WITH_IDS = 13

# Unlike the interceptor's `Serve`, it waits for a delayed response.
ServeWhole = Callable[[ApiRequest[Any]], Awaitable[Message | None]]


def resources_of(context: RequestContext, request: ApiRequest[Any]) -> Sequence[RequestResource]:
    """Including those that the request only implies, as an incremental fetch does."""
    if isinstance(request, fetch.Request):
        return [_resource_of(context, key) for key in _fetched(context, request)] or [
            RequestResource()
        ]
    if isinstance(request, metadata.Request) and request.topics is None:
        return [RequestResource(topic=name) for name in context.image.topics] or [RequestResource()]
    return RequestInspector(context.version, context.image.topic_names).resources(request)


async def inject_error(
    context: RequestContext, request: ApiRequest[Any], fault: Fault, serve: ServeWhole
) -> Message | None:
    """The parts of the request that the fault does not match are served as usual."""
    assert fault.error is not None
    code, inspector = (
        ErrorCode[fault.error],
        RequestInspector(context.version, context.image.topic_names),
    )
    if isinstance(request, fetch.Request) and not is_top_level_error(fault.error):
        return await _fail_partitions(context, request, fault, code, serve)
    if isinstance(request, metadata.Request) and not is_top_level_error(fault.error):
        return await _fail_topics(inspector, request, fault, code, serve)
    if isinstance(request, fetch.Request | metadata.Request):
        fault = replace(fault, topic=None, partition=None)
    matched = inspector.filtered(request, fault.covers) or request
    rest = inspector.filtered(request, lambda resource: not fault.covers(resource))
    failed: Message = ErrorResponseBuilder(inspector, code, fault.level).build(matched)
    if fault.applied:
        await serve(matched)
    reply = await serve(rest) if rest and not getattr(failed, "error_code", 0) else None
    if isinstance(request, produce.Request) and request.acks == 0:
        raise CloseConnectionQuietly  # As Kafka does, with no reply to put the error in.
    if reply is None:
        return failed
    merge(reply, failed, context.version)
    return reply


async def _fail_topics(
    inspector: RequestInspector,
    request: metadata.Request,
    fault: Fault,
    code: ErrorCode,
    serve: ServeWhole,
) -> Message:
    """A client needs the brokers that are in the reply, even if its topics fail."""
    rest = inspector.filtered(request, lambda resource: not fault.covers(resource))
    if applied := request if fault.applied else rest:
        await serve(applied)  # It may auto-create them.
    request.allow_auto_topic_creation = False
    reply = await serve(request)
    assert isinstance(reply, metadata.Response)
    for topic in reply.topics:
        if fault.covers(RequestResource(topic=topic.name)):
            topic.error_code, topic.partitions = code, ()
    return reply


async def _fail_partitions(
    context: RequestContext,
    request: fetch.Request,
    fault: Fault,
    code: ErrorCode,
    serve: ServeWhole,
) -> Message:
    """The whole request is served, so that its session stays in step. A read changes nothing."""
    matched = [
        key for key in _fetched(context, request) if fault.covers(_resource_of(context, key))
    ]
    request.max_wait_ms = 0
    reply = await serve(request)
    assert isinstance(reply, fetch.Response)
    if reply.error_code:
        return reply
    topics, refused = [], set(matched)
    for served in reply.responses:
        kept, key = copy(served), served.topic or served.topic_id
        kept.partitions = [p for p in served.partitions if (key, p.partition_index) not in refused]
        topics += [kept] if kept.partitions else []
    for topic, index in matched:
        name, topic_id = ("", topic) if isinstance(topic, bytes) else (topic, NO_ID)
        data = fetch.PartitionData(index, code, -1, aborted_transactions=None, records=b"")
        topics.append(fetch.FetchableTopicResponse(name, topic_id, [data]))
    reply.responses = ()
    # sarama takes a topic only once.
    merge(reply, fetch.Response(responses=topics), context.version)
    return reply


def session_of(context: RequestContext, request: fetch.Request) -> FetchSession | None:
    is_incremental = request.session_epoch not in (INITIAL_EPOCH, FINAL_EPOCH)
    return context.broker.fetch_sessions.get(request.session_id) if is_incremental else None


def _fetched(context: RequestContext, request: fetch.Request) -> list[PartitionKey]:
    by_id = context.version >= _FIRST_FETCH_WITH_IDS
    keys: dict[PartitionKey, None] = {}
    if session := session_of(context, request):
        keys = dict.fromkeys(session.partitions)
    for topic in request.topics:
        for each in topic.partitions:
            keys[topic.topic_id if by_id else topic.topic, each.partition] = None
    for forgotten in request.forgotten_topics_data:
        for index in forgotten.partitions:
            keys.pop((forgotten.topic_id if by_id else forgotten.topic, index), None)
    return list(keys)


def _resource_of(context: RequestContext, key: PartitionKey) -> RequestResource:
    topic, index = key
    name = context.image.topic_names.get(topic) if isinstance(topic, bytes) else topic
    return RequestResource(None, name, index)
