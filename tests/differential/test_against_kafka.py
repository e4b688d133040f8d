"""wirebroker answers as Apache Kafka does.

DIFFERENTIAL_SEEDS=7,20-29     tells the stories with these seeds instead
DIFFERENTIAL_STORIES=fetch     tells only the stories whose names match this pattern
--broker kafka                 compares Kafka with a second Kafka, to test a new story
"""

import os
import re

import pytest

from compat_tests.harness.brokers import BROKERS
from compat_tests.harness.security import WITH_ACLS
from tests.differential.arena import open_arena
from tests.differential.coverage import Coverage
from tests.differential.workloads import all_stories

pytestmark = pytest.mark.slow

_ONLY_STORIES = os.environ.get("DIFFERENTIAL_STORIES", "")


def _seeds():
    if chosen := os.environ.get("DIFFERENTIAL_SEEDS"):
        spans = [span.split("-") for span in chosen.split(",")]
        return [seed for span in spans for seed in range(int(span[0]), int(span[-1]) + 1)]
    return [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 5))]


@pytest.fixture(scope="module")
def arena(request, tmp_path_factory):
    subject_kind = BROKERS[request.config.getoption("broker")]
    with open_arena(tmp_path_factory.mktemp("differential"), subject_kind) as arena:
        yield arena


@pytest.fixture(scope="module")
def arena_with_acls(request, tmp_path_factory):
    subject_kind = BROKERS[request.config.getoption("broker")]
    overrides = WITH_ACLS | {"super.users": "User:admin", "allow.everyone.if.no.acl.found": "true"}
    with open_arena(tmp_path_factory.mktemp("acls"), subject_kind, overrides) as arena:
        yield arena


@pytest.mark.parametrize("seed", _seeds())
def test_every_version_of_every_api_is_answered_as_kafka_answers_it(arena, seed):
    stories = {name: s for name, s in all_stories().items() if re.search(_ONLY_STORIES, name)}
    assert stories, f"DIFFERENTIAL_STORIES={_ONLY_STORIES} matches none of {list(all_stories())}"

    coverage = _tell(arena, stories, seed)

    if not _ONLY_STORIES:
        assert coverage.gaps(arena.advertised) == []


@pytest.mark.full
@pytest.mark.parametrize("seed", _seeds())
def test_a_missing_right_and_another_fault_are_answered_as_by_kafka(arena_with_acls, seed):
    stories = {name: s for name, s in all_stories().items() if name.startswith("two_faults.")}
    _tell(arena_with_acls, {n: s for n, s in stories.items() if re.search(_ONLY_STORIES, n)}, seed)


def _tell(arena, stories, seed):
    coverage, findings = Coverage(), []
    for name, story in stories.items():
        findings += arena.tell(name, story, seed, coverage)
    if findings:
        advice = f"To repeat one: DIFFERENTIAL_SEEDS={seed} DIFFERENTIAL_STORIES=<its name>"
        pytest.fail("\n\n".join([*findings, advice]), pytrace=False)
    return coverage
