"""Records where in a calm run each client sends each kind of request."""

from collections import Counter
from typing import Any, NamedTuple

from wirebroker.api.request_context import RequestContext
from wirebroker.devtools.control.chaos.catalogue import KINDS
from wirebroker.devtools.control.client_ids import family_of
from wirebroker.devtools.control.interceptor import OnReply
from wirebroker.protocol.messages import fetch, produce
from wirebroker.protocol.schema import ApiRequest, Message

_APIS = {fault.api for kind in KINDS for fault in kind.faults}
_JOINS = ("JoinGroup", "ConsumerGroupHeartbeat", "ShareGroupHeartbeat", "StreamsGroupHeartbeat")
_AIOKAFKA_COMMIT_VERSION = 3
_MAX_STREAMS, _MAX_POSITIONS = 200, 256


class Stream(NamedTuple):
    """One client's requests of one API, for one topic or group."""

    api: str
    # A sample of their places among all requests of that API. Names would not do as triggers,
    # since a test may make up new ones in each run.
    positions: list[int]
    has_all_acks: bool = False


class Traffic(NamedTuple):
    streams: list[Stream]
    has_group: bool
    has_aiokafka_consumer: bool = False


class TrafficRecorder:
    def __init__(self) -> None:
        self._has_group = self._has_aiokafka_consumer = False
        self._counts = Counter[str]()
        self._streams: dict[tuple[object, ...], Stream] = {}

    @property
    def traffic(self) -> Traffic:
        return Traffic(list(self._streams.values()), self._has_group, self._has_aiokafka_consumer)

    def on_request(self, context: RequestContext, request: ApiRequest[Any]) -> OnReply | None:
        api = request.NAME
        self._has_group |= api in _JOINS
        self._has_aiokafka_consumer |= _is_aiokafka_consumer(context, api)
        if api not in _APIS:
            return None
        position = self._counts[api]
        self._counts[api] += 1
        key: tuple[object, ...] = (
            api,
            family_of(context.client_id),
            getattr(request, "group_id", ""),
        )
        if isinstance(request, produce.Request):
            topic = next((each.name or each.topic_id for each in request.topic_data), "")
            self._add((*key, topic, request.acks), Stream(api, [], request.acks == -1), position)
        elif isinstance(request, fetch.Request):

            def on_reply(reply: Message | None, is_delivered: bool) -> None:
                topics = reply.responses if isinstance(reply, fetch.Response) else ()
                if sent := [t for t in topics if any(each.records for each in t.partitions)]:
                    self._add((*key, sent[0].topic or sent[0].topic_id), Stream(api, []), position)

            return on_reply
        else:
            self._add(key, Stream(api, []), position)
        return None

    def _add(self, key: tuple[object, ...], new: Stream, position: int) -> None:
        if key in self._streams or len(self._streams) < _MAX_STREAMS:
            positions = self._streams.setdefault(key, new).positions
            if len(positions) == _MAX_POSITIONS:
                _thin(positions)
            positions.append(position)


def _is_aiokafka_consumer(context: RequestContext, api: str) -> bool:
    """It names itself only in its default client id. Most others commit with a later version."""
    if api == "OffsetCommit":
        return context.version <= _AIOKAFKA_COMMIT_VERSION
    return api == "Fetch" and context.client_id.startswith("aiokafka")


def _thin(positions: list[int]) -> None:
    """Keeps about half, evenly spaced."""
    step = (positions[-1] - positions[0]) / (_MAX_POSITIONS // 2) or 1
    by_slot = {int((each - positions[0]) / step): each for each in reversed(positions)}
    positions[:] = sorted(by_slot.values())
