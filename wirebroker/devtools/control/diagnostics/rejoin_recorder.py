"""Records consumers that leave a group and join it again on the same connection.

librdkafka gives no reason for leaving, so only this tells a poll that was late from a restart.
"""

from collections import deque
from weakref import WeakKeyDictionary

from wirebroker.api.request_context import Caller, RequestContext
from wirebroker.devtools.control.diagnostics.observations import Observations, Rejoin
from wirebroker.devtools.control.request_log import KEPT_CHARACTERS
from wirebroker.protocol.messages import consumer_group_heartbeat, join_group, leave_group

_KEPT_REJOINS = 20


class RejoinRecorder:
    def __init__(self, seen: Observations) -> None:
        self._seen = seen
        self._left = WeakKeyDictionary[Caller, str]()  # The group that it last left.

    def on_leave(
        self,
        context: RequestContext,
        request: leave_group.Request | consumer_group_heartbeat.Request,
    ) -> None:
        self._left[context.caller] = request.group_id

    def on_join(
        self,
        context: RequestContext,
        request: join_group.Request | consumer_group_heartbeat.Request,
    ) -> None:
        if self._left.pop(context.caller, None) == (group := request.group_id):
            every = self._seen.rejoins
            rejoins = every.get(group) or every.put(group, deque(maxlen=_KEPT_REJOINS))
            rejoins.append(Rejoin(context.client_id[:KEPT_CHARACTERS], self._seen.clock.wall_ms()))

    def on_heartbeat(
        self, context: RequestContext, request: consumer_group_heartbeat.Request
    ) -> None:
        if request.member_epoch < 0:
            self.on_leave(context, request)
        elif request.member_epoch == 0:
            self.on_join(context, request)
