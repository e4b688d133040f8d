"""Which versions of which APIs have met a success and a refusal."""

from tests.differential.comparison import error_codes
from tests.differential.connection import Outcome
from wirebroker.protocol.messages import (
    add_raft_voter,
    api_versions,
    create_acls,
    create_delegation_token,
    delete_acls,
    describe_acls,
    describe_cluster,
    describe_delegation_token,
    describe_groups,
    describe_log_dirs,
    describe_user_scram_credentials,
    expire_delegation_token,
    find_coordinator,
    list_config_resources,
    list_groups,
    list_partition_reassignments,
    list_transactions,
    offset_fetch,
    produce,
    remove_raft_voter,
    renew_delegation_token,
    sasl_authenticate,
    sasl_handshake,
    streams_group_topology_description_update,
    unregister_broker,
    unregister_controller,
)

SUCCESS, REFUSAL, CLOSING = "success", "refusal", "closed connection"

# No well-formed request is refused at these versions, on a broker without ACLs.
_NEVER_REFUSED = {
    api_versions.Request.KEY: range(3),
    describe_cluster.Request.KEY: range(1),
    describe_log_dirs.Request.KEY: range(6),
    find_coordinator.Request.KEY: range(1),
    list_config_resources.Request.KEY: range(1),
    list_transactions.Request.KEY: range(2),
    list_groups.Request.KEY: range(6),
    list_partition_reassignments.Request.KEY: range(1),
    offset_fetch.Request.KEY: range(7),
    describe_groups.Request.KEY: range(6),
}
# These succeed only with a login or an authorizer (see tests/security), a dynamic quorum, a second
# node, or a Java plugin.
_ALWAYS_REFUSED = {
    wire.Request.KEY
    for wire in (
        *(create_acls, delete_acls, describe_acls, add_raft_voter, remove_raft_voter),
        *(sasl_handshake, sasl_authenticate, create_delegation_token, describe_delegation_token),
        *(renew_delegation_token, expire_delegation_token, describe_user_scram_credentials),
        *(unregister_broker, unregister_controller, streams_group_topology_description_update),
    )
}
# Kafka 4 advertises these for old librdkafka's sake, and hangs up on them.
_NEVER_SERVED = {produce.Request.KEY: range(3)}


class Coverage:
    def __init__(self):
        self.exchanges = 0
        self.names = {}
        self._met = set()

    def note(self, request, version, reply):
        self.exchanges += 1
        self.names[request.KEY] = request.NAME
        if reply is Outcome.CLOSED:
            self._met.add((request.KEY, version, CLOSING))
        elif codes := list(error_codes(reply)):
            self._met.add((request.KEY, version, REFUSAL if any(codes) else SUCCESS))

    def gaps(self, advertised):
        """What has yet to happen, given the range of versions for each API key."""
        return [
            f"{self.names.get(key, f'API {key}')} v{version} met no {outcome}"
            for key, versions in sorted(advertised.items())
            for version in versions
            for outcome in _required(key, version)
            if (key, version, outcome) not in self._met
        ]


def _required(key, version):
    if version in _NEVER_SERVED.get(key, ()):
        return [CLOSING]
    if key in _ALWAYS_REFUSED:
        return [REFUSAL]
    return [SUCCESS] if version in _NEVER_REFUSED.get(key, ()) else [SUCCESS, REFUSAL]
