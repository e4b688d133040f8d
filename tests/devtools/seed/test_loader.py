"""A seed reaches the cluster whole and once, wherever an earlier try stopped."""

import itertools

import pytest
from confluent_kafka import TopicPartition

from compat_tests.clients.client import unique
from wirebroker.client.client import Client
from wirebroker.config.values import SettingError
from wirebroker.devtools.seed import apply_seed, read_seed

pytestmark = pytest.mark.trio


@pytest.fixture
def seed_of(tmp_path):
    def seed_of(*topics):
        """Each is the YAML of one topic, on a line of its own from line 2."""
        lines = [f"  {unique('seeded')}: {each}" for each in topics]
        (tmp_path / "seed.yaml").write_text("\n".join(["topics:", *lines]))
        return read_seed(tmp_path / "seed.yaml")

    return seed_of


class Died(Exception):
    pass


class DyingAfter:
    """The process ends when that many changes have been made, before it hears of the last."""

    def __init__(self, transport, changes):
        self._transport = transport
        self._changes = changes

    async def call(self, node_id, request):
        response = await self._transport.call(node_id, request)
        self._changes -= request.NAME == "Produce" or not getattr(request, "validate_only", True)
        if not self._changes:
            raise Died
        return response


@pytest.mark.slow
async def test_a_second_try_finishes_the_first(ours, transport, witness, seed_of):
    # So small a limit that a partition takes several batches, of records that are alike.
    topic = "{partitions: 2, settings: {max.message.bytes: 80}, records: [a, a, a, b, a]}"
    for changes in itertools.count(1):
        seed = seed_of(topic)
        try:
            await apply_seed(Client(DyingAfter(transport, changes)), seed)
            break
        except Died:
            await apply_seed(ours, seed)
        found = [(m.partition(), m.value().decode()) for m in witness.read(seed.topics[0].name)]
        assert found == [(0, "a"), (0, "a"), (0, "a"), (1, "a"), (1, "b")]
    assert changes > 4


async def test_other_records_neither_hide_the_seeds_nor_double_them(ours, witness, seed_of):
    seed = seed_of("{records: [a, b, c]}")
    name = seed.topics[0].name
    await ours.create_topic(name)
    witness.write(name, b"other", b"a", b"another", b"c")

    for _ in range(2):
        await apply_seed(ours, seed)

    assert witness.values(name) == [b"other", b"a", b"another", b"c", b"b", b"c"]


async def test_records_that_were_cleaned_away_are_not_written_again(ours, witness, seed_of):
    seed = seed_of("{records: [a, b, c]}")
    name = seed.topics[0].name
    await ours.create_topic(name)
    witness.write(name, b"a", b"b")
    [deletion] = witness.admin.delete_records([TopicPartition(name, 0, 1)]).values()
    deletion.result()

    await apply_seed(ours, seed)

    assert witness.values(name) == [b"b", b"c"]


async def test_what_will_not_be_as_the_seed_says_is_logged(ours, witness, seed_of, caplog):
    settings = "{retention.ms: 01000000, segment.ms: 60000}"
    seed = seed_of(f"{{partitions: 2, settings: {settings}, records: {{value: a, timestamp: 9}}}}")
    name = seed.topics[0].name
    await ours.create_topic(name, 1, config={"retention.ms": "1000000"})

    await apply_seed(ours, seed)

    kept, expired = caplog.messages
    assert kept == f"Topic {name} exists, and keeps its own segment.ms, partitions"
    assert "line 2: this record is older than retention.ms" in expired


@pytest.mark.parametrize(
    ("topic", "complaint"),
    [
        ("{replication_factor: 3}", "[Rr]eplication factor"),
        ("{settings: {cleanup.policy: compact}, records: [a]}", "a record needs a key"),
        ("{settings: {max.message.bytes: 70}, records: [abc]}", "it takes 71 bytes"),
        ("{records: [{value: a, timestamp: 9000000000000}]}", "message.timestamp.after.max.ms"),
    ],
)
async def test_nothing_is_applied_unless_all_can_be(ours, witness, seed_of, topic, complaint):
    seed = seed_of("{records: [a]}", topic)

    with pytest.raises(SettingError, match=f"seed.yaml, line 3: .*{complaint}"):
        await apply_seed(ours, seed)

    assert [witness.partitions(each.name) for each in seed.topics] == [0, 0]
