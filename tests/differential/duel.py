"""What a story holds: both brokers behind one client."""

import math
import time
from collections import deque
from random import Random
from typing import NamedTuple

from tests.differential import readiness
from tests.differential.accepted import acceptance_of
from tests.differential.comparison import differences, error_codes
from tests.differential.connection import Connection, Outcome
from tests.differential.report import brief
from tests.differential.side import Side
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.schema import ApiRequest

_RECENT_REQUESTS = 8
_MAX_FINDINGS = 8
_TIMER_SLACK_MS = 5
# After a difference in one of these, the brokers still hold the same state.
_READ_ONLY = ("ApiVersions", "Describe", "Fetch", "Find", "List", "Metadata", "OffsetF")


class Diverged(Exception):
    """The brokers' states may have parted, so the rest of the story would tell nothing."""


class TooSlow(Exception):
    """The machine stalled past one of the story's time-outs. It is told again with longer ones."""


class Leg(NamedTuple):
    side: Side
    connection: Connection
    sent: ApiRequest  # With this broker's ids.


class Posted(NamedTuple):
    request: ApiRequest
    version: int
    client_id: str
    legs: list[Leg]


class Duel:
    def __init__(self, brokers, coverage, *, name, seed, attempt=0):
        self.random = Random(f"{name} {seed}")
        self.findings = {}
        self._namespace = f"{name.replace('.', '-').replace('_', '-')}-{seed}-{attempt}-"
        self._sides = [Side(broker, self._namespace) for broker in brokers]
        self._coverage = coverage
        self._attempt = attempt
        self._names_given = 0
        self._recent = deque(maxlen=_RECENT_REQUESTS)
        self._deadline = math.inf

    def close(self):
        for side in self._sides:
            side.close()  # Some may be waiting for replies.
            readiness.remove_topics(side)
            side.close()

    def name(self, stem):
        """A name for a topic, a group or a transaction that nothing else has had."""
        self._names_given += 1
        return f"{self._namespace}{stem}{self._names_given}"

    def chance(self, probability):
        return self.random.random() < probability

    def pick(self, *choices):
        return self.random.choice(choices)

    def mostly(self, usual, *unusual):
        return usual if self.chance(0.85) else self.random.choice(unusual)

    def some(self, choices, most, least=1):
        """Distinct choices, in random order."""
        count = self.random.randint(least, min(most, len(choices)))
        return self.random.sample(list(choices), count)

    def version(self, wire, first=0, last=math.inf):
        return self.pick(*(each for each in wire.Request.VERSIONS if first <= each <= last))

    def ask(self, request, version=None, *, client_id="main", edit_frame=bytes, waits_ms=0):
        """Compares the replies and returns Kafka's, normalised. The version is random if not given.

        With `waits_ms`, a broker that answers any sooner differs.
        """
        due = time.monotonic() + (waits_ms - _TIMER_SLACK_MS) / 1000
        posted = self.post(request, version, client_id=client_id, edit_frame=edit_frame)
        if waits_ms:
            time.sleep(0.7 * waits_ms / 1000)
            early = self._sides_that_answered(posted)
            if time.monotonic() < due:  # Else we overslept, and an answer proves nothing.
                self._find_early(posted, early)
        return self._compare_replies(posted)

    def post(self, request, version=None, *, client_id="main", edit_frame=bytes):
        """Sends without waiting. `collect` takes a connection's replies in the order posted."""
        version = self.pick(*request.VERSIONS) if version is None else version
        self._recent.append((f"{client_id}:", request, version))
        legs = [
            Leg(side, side.connection(client_id), side.translator.for_broker(request))
            for side in self._sides
        ]
        for leg in legs:
            leg.connection.send(leg.sent, version, edit_frame)
        return Posted(request, version, client_id, legs)

    def collect(self, posted):
        self._recent.append((f"{posted.client_id} awaits", posted.request, posted.version))
        return self._compare_replies(posted)

    def expect_silence(self, posted, for_ms=30):
        """For a request that nothing but the story's next steps can bring to an end."""
        time.sleep(for_ms / 1000)
        self._find_early(posted, self._sides_that_answered(posted))

    def wait_until(self, request, version, accept):
        """Asks each broker until it gives a reply that is accepted, comparing nothing."""
        self._recent.append(("waiting on", request, version))
        for side in self._sides:
            side.call_until(side.translator.for_broker(request), version, accept)

    def short_timeout_ms(self, usual_ms):
        """A time-out for the story to see expire. Guard what must precede it with `beat`."""
        return usual_ms * 3**self._attempt

    def beat(self, timeout_ms, since=None):
        """Until `relax`, a reply that comes later than this voids the attempt."""
        self._deadline = (since or time.monotonic()) + (timeout_ms - _TIMER_SLACK_MS) / 1000

    def relax(self):
        self._deadline = math.inf

    def find(self, kind, description):
        """Notes a finding. Of each kind, only the first is kept."""
        if kind not in self.findings:
            recent = (
                f"    {who} {request.NAME} v{version} {brief(request, version)}"
                for who, request, version in self._recent
            )
            self.findings[kind] = "\n".join([description, "  after, oldest first:", *recent])

    def _sides_that_answered(self, posted):
        return [leg.side for leg in posted.legs if leg.connection.has_answered()]

    def _find_early(self, posted, sides):
        for side in sides:
            self.find(f"{posted.request.NAME} wait", f"{side.title} answered without waiting")

    def _receive(self, leg, version):
        side, connection, request = leg
        reply = readiness.settle(side, request, version, connection.receive())
        if isinstance(reply, Outcome):
            return reply
        if not side.is_kafka and ErrorCode.UNKNOWN_SERVER_ERROR in error_codes(reply):
            self.find(f"{request.NAME} -1", f"{request.NAME} got UNKNOWN_SERVER_ERROR from ours")
        return side.translator.normalise(reply, request)

    def _compare_replies(self, posted):
        request, version = posted.request, posted.version
        kafka, ours = (self._receive(leg, version) for leg in posted.legs)
        if time.monotonic() > self._deadline:
            raise TooSlow
        self._coverage.note(request, version, kafka)
        faults = [each for each in differences(request, kafka, ours) if not acceptance_of(each)]
        if faults:
            first = faults[0]
            codes = (first.kafka, first.ours) if first.field.endswith("error_code") else ""
            lines = [
                f"{each.place} at v{version}: "
                f"Kafka {brief(each.kafka, version)}, ours {brief(each.ours, version)}"
                for each in faults[:4]
            ]
            lines += [f"  Kafka: {brief(kafka, version)}", f"  ours:  {brief(ours, version)}"]
            self.find(f"{first.field} {codes}", "\n".join(lines))
            same_effect = request.NAME.startswith(_READ_ONLY) or _verdicts(kafka) == _verdicts(ours)
            if not same_effect or len(self.findings) >= _MAX_FINDINGS:
                raise Diverged
        return kafka


def _verdicts(reply):
    return sorted(map(bool, error_codes(reply)))
