"""Stands one name in for the ids that two brokers each made up for the same thing."""

import re

from wirebroker.protocol.schema import NO_ID

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$|^[\w-]{22}$")


class Aliases:
    """One broker's ids of one kind. The nth id that it reveals gets the nth alias.

    An id that a story invents, and one that means "none", stand for themselves.
    """

    def __init__(self, make_alias, *reserved):
        self._make_alias = make_alias
        self._real = {value: value for value in reserved}
        self._alias = dict(self._real)
        self._revealed = 0

    def real(self, alias):
        if alias not in self._real:
            self._real[alias] = self._alias[alias] = alias
        return self._real[alias]

    def alias(self, real):
        if real not in self._alias:
            self._revealed += 1
            alias = self._make_alias(self._revealed, real)
            self._alias[real], self._real[alias] = alias, real
        return self._alias[real]

    def alias_if_known(self, real):
        return self._alias.get(real)


def aliases_by_field():
    """A fresh set of tables, under the name of each field that holds an id."""
    # A member id starts with the client's own name, and that part must match.
    members = Aliases(lambda n, real: f"{_UUID.sub('', real)}<{n}>", "", None)
    producers = Aliases(lambda n, _: 10**12 + n, -1)
    return {
        "cluster_id": Aliases(lambda n, _: f"<cluster {n}>", "", None),
        "leader": members,
        "member_id": members,
        "producer_id": producers,
        "producer_id_filters": producers,
        "session_id": Aliases(lambda n, _: 10**9 + n, 0),
        "topic_id": Aliases(lambda n, _: b"<topic %8d>" % n, NO_ID),
        "v3_and_below_producer_id": producers,
    }
