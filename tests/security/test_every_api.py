"""Each API without a login, without each of its rights, and with just those. On either broker."""

import pytest

from compat_tests.harness.security import WITH_ACLS, plain_users
from compat_tests.harness.waiting import settled
from tests.security.logins import acl, codes_in, connect, grant, logged_in
from tests.security.rights_table import CASES, REQUESTS, Scene
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import api_versions, create_topics
from wirebroker.security.resources import DENIAL_CODES

BY_NAME = {case.name: case for case in CASES}
each_case = pytest.mark.parametrize("case", CASES, ids=list(BY_NAME))

# What must have been done in a case's scene, as another case would do it.
GROUNDWORK = {
    "DeleteGroups": "OffsetCommit",
    "DeleteShareGroupOffsets": "AlterShareGroupOffsets",
    "DescribeDelegationToken": "CreateDelegationToken",
    "DescribeGroups": "OffsetCommit",
    "DescribeTransactions": "InitProducerId",
    "ListGroups": "OffsetCommit",
    "ListTransactions": "InitProducerId",
    "OffsetDelete": "OffsetCommit",
    "ShareFetch": "AlterShareGroupOffsets",
}
NOT_YET = {
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.NOT_LEADER_OR_FOLLOWER,
    ErrorCode.NOT_ENOUGH_REPLICAS,
}


def users_of(case):
    """One with all its rights, and then one who lacks each in turn."""
    lacking = {
        f"{case.name}-{n}": case.rights[:n] + case.rights[n + 1 :] for n in range(len(case.rights))
    }
    return {f"{case.name}-all": case.rights, **lacking}


@pytest.fixture(scope="module")
def guarded(secured):
    users = [user for case in CASES for user in users_of(case)]
    settings = {
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl.plain.sasl.jaas.config": plain_users("admin", "nobody", *users),
        "delegation.token.secret.key": "key",
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
        "share.coordinator.state.topic.num.partitions": 1,
    }
    return secured({"SASL": "SASL_PLAINTEXT"}, WITH_ACLS | settings)


@pytest.fixture(scope="module")
def scenes(guarded):
    with logged_in(guarded, "admin") as admin:
        wanted = [create_topics.CreatableTopic(name, 1, 1) for name in BY_NAME]
        made = admin.call(create_topics.Request(wanted)).topics
        scenes = {topic.name: Scene(topic.name, topic.topic_id) for topic in made}
        grant(
            admin,
            *(
                acl(user, operation, scenes[case.name].target(kind))
                for case in CASES
                for user, rights in users_of(case).items()
                for operation, kind in rights
            ),
        )
        for name in ("FindCoordinator", "FindCoordinator-transaction", "FindCoordinator-share"):
            assert not codes_in(answer(admin, BY_NAME[name], scenes[name]))
        for name, other in GROUNDWORK.items():
            assert not codes_in(answer(admin, BY_NAME[other], scenes[name]))
    return scenes


def answer(client, case, scene):
    request = case.request(scene)
    return settled(lambda: client.call(request, case.version), lambda r: not codes_in(r) & NOT_YET)


def test_the_table_has_every_api_that_is_advertised(guarded):
    with connect(guarded, "SASL") as client:
        advertised = client.call(api_versions.Request("tests", "1")).api_keys
    assert {each.api_key for each in advertised} == {REQUESTS[case.api].KEY for case in CASES}
    assert len(advertised) == 77


@each_case
def test_without_a_login_only_the_login_is_served(guarded, scenes, case):
    with connect(guarded, "SASL") as client:
        client.send(case.request(scenes[case.name]), case.version)
        if case.api in ("ApiVersions", "SaslHandshake"):
            assert client.receive().error_code == 0
        else:
            assert client.is_closed_by_broker()


@each_case
def test_each_right_is_needed_and_together_they_suffice(guarded, scenes, case):
    scene, (whole, *lacking) = scenes[case.name], users_of(case)
    denied = [*zip(lacking, case.rights, strict=True), *(("nobody", r) for r in case.rights[:1])]
    for user, (_, kind) in denied:
        with logged_in(guarded, user) as client:
            response = answer(client, case, scene)
        if case.shows:
            assert (codes_in(response), bool(case.shows(response, scene))) == (set(), False)
        else:
            assert codes_in(response) == {case.code or DENIAL_CODES[kind]}, user
    with logged_in(guarded, whole) as client:
        response = answer(client, case, scene)
    assert codes_in(response) == {case.served} - {0}
    assert case.shows is None or case.shows(response, scene)
