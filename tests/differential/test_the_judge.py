"""The comparison and the coverage rule can fail, and normalising hides no more than it should."""

from types import SimpleNamespace

import pytest

from tests.differential.accepted import acceptance_of
from tests.differential.batches import Batch
from tests.differential.comparison import differences
from tests.differential.connection import Outcome
from tests.differential.coverage import Coverage
from tests.differential.translation import Translator
from wirebroker.protocol.messages import (
    api_versions,
    create_partitions,
    fetch,
    heartbeat,
    init_producer_id,
    metadata,
)


def translator():
    return Translator(SimpleNamespace(host="127.0.0.1", port=9092), namespace="")


def faults(request, kafka_replies, our_replies):
    kafka, ours = translator(), translator()
    return [
        difference.place
        for theirs, own in zip(kafka_replies, our_replies, strict=True)
        for difference in differences(
            request, kafka.normalise(theirs, request), ours.normalise(own, request)
        )
        if not acceptance_of(difference)
    ]


def growth_results(*results):
    entries = [create_partitions.CreatePartitionsTopicResult(*result) for result in results]
    return [create_partitions.Response(results=entries)]


@pytest.mark.parametrize(
    ("our_ids", "expected"),
    [
        ((70, 71, 70), []),
        ((70, 71, 71), ["InitProducerId.producer_id"]),
        ((70, -1, 70), ["InitProducerId.producer_id"]),
    ],
)
def test_ids_may_differ_but_must_pair_off(our_ids, expected):
    def replies(ids):
        return [init_producer_id.Response(producer_id=each) for each in ids]

    assert faults(init_producer_id.Request(), replies((0, 1, 0)), replies(our_ids)) == expected


def test_order_counts_except_where_kafka_has_none():
    def listing(*names):
        return [metadata.Response(topics=[metadata.MetadataResponseTopic(name=n) for n in names])]

    def fetched(*names):
        return [fetch.Response(responses=[fetch.FetchableTopicResponse(name) for name in names])]

    assert faults(metadata.Request(), listing("a", "b"), listing("b", "a")) == []
    assert faults(metadata.Request(), listing("a"), listing("a", "a"))
    assert faults(fetch.Request(), fetched("a", "b"), fetched("b", "a"))


@pytest.mark.parametrize(
    ("kafka", "ours", "is_accepted"),
    [
        ((37, "Theirs."), (37, "Ours."), True),
        ((37, "Theirs."), (37, None), False),
        ((0, None), (0, "Ours."), False),
        ((37, "Theirs."), (38, "Ours."), False),
        ((-1, "Theirs."), (38, "Ours."), True),
        ((-1, None), (0, None), False),
    ],
)
def test_a_refusal_may_differ_only_in_words_or_by_being_more_exact(kafka, ours, is_accepted):
    replies = growth_results(("topic", *kafka)), growth_results(("topic", *ours))
    assert (faults(create_partitions.Request(), *replies) == []) == is_accepted


def test_an_api_may_be_neither_missing_nor_narrower():
    def advertising(*ranges):
        return [api_versions.Response(api_keys=[api_versions.ApiVersion(*r) for r in ranges])]

    request, kafka = api_versions.Request(), ((0, 0, 13), (1, 4, 18))
    assert faults(request, advertising(*kafka), advertising((1, 4, 18))) == [
        "ApiVersions.api_keys[0]"
    ]
    assert faults(request, advertising(*kafka), advertising((0, 0, 13), (1, 4, 17))) == [
        "ApiVersions.api_keys[1].max_version"
    ]


@pytest.mark.parametrize(
    "records",
    [
        Batch(leader_epoch=0).encode(),
        Batch(max_timestamp=5).encode(),
        Batch(edit_batch=lambda data: data[:17] + bytes(4) + data[21:]).encode(),
        Batch(edit_records=bytes.upper).encode(),
        Batch().encode()[:-1],
        b"",
    ],
)
def test_fetched_batches_are_compared(records):
    def reply(data):
        partition = fetch.PartitionData(records=memoryview(data))
        return [fetch.Response(responses=[fetch.FetchableTopicResponse(partitions=[partition])])]

    assert faults(fetch.Request(), reply(records), reply(records)) == []
    assert faults(fetch.Request(), reply(Batch().encode()), reply(records))


def test_a_closed_connection_differs_from_a_reply():
    assert differences(heartbeat.Request(), Outcome.CLOSED, heartbeat.Response())


def test_every_advertised_version_needs_a_success_and_a_refusal():
    coverage = Coverage()
    for version, code in ((0, 0), (0, 25), (1, 0)):
        coverage.note(heartbeat.Request(), version, heartbeat.Response(error_code=code))
    assert coverage.gaps({heartbeat.Request.KEY: range(2), 99: range(1)}) == [
        "Heartbeat v1 met no refusal",
        "API 99 v0 met no success",
        "API 99 v0 met no refusal",
    ]
