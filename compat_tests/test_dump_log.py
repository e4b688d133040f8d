"""Kafka's kafka-dump-log reads the files that the broker leaves after a clean stop."""

import random
import re
from types import SimpleNamespace

import pytest

from compat_tests.clients.catalog import CODECS, CONFLUENT_KAFKA
from compat_tests.clients.client import Witness, unique
from compat_tests.clients.handles import LATEST
from compat_tests.clients.records import Record, now_ms, numbered
from compat_tests.harness.toolchains import kafka_tool
from compat_tests.harness.waiting import assert_becomes

pytestmark = [pytest.mark.slow, pytest.mark.kafka_sample]

SEGMENT_BYTES = 1024 * 1024  # The least that Kafka allows.
BULK_RECORDS = 50


@pytest.fixture(scope="module")
def stored(new_broker, driver_of):
    """A stopped broker's files, and the names that they were written under."""
    group, transactional_id = unique("group"), unique("txn")
    with (
        new_broker() as broker,
        Witness(driver_of(CONFLUENT_KAFKA, "witness"), broker.bootstrap_servers) as witness,
    ):
        mixed = witness.new_topic()
        for codec in CODECS:
            record = Record(f"{codec} ".encode() * 50, key=b"k", headers=(("h", b"1"),))
            witness.write(mixed, [record], compression=codec)
        member = witness.consumer(mixed, group=group)
        member.take(len(CODECS))
        member.commit()

        transactional = witness.new_topic()
        producer = witness.producer(transactional_id=transactional_id)
        for end in (producer.commit, producer.abort):
            producer.begin()
            producer.send(transactional, numbered(2))
            end()
        assert_becomes(lambda: witness.admin.offset_at(transactional, LATEST), 6)
        # A successor cannot start until the last transaction's completion is in the log.
        witness.producer(transactional_id=transactional_id)

        bulk = witness.new_topic(configs={"segment.bytes": str(SEGMENT_BYTES)})
        producer, noise, start = witness.producer(), random.Random(1), now_ms()
        for number in range(BULK_RECORDS):
            producer.send(bulk, [Record(noise.randbytes(50_000), timestamp=start + number)])

    def files(pattern):
        log_dir = broker.share_of(broker.log_dir, broker.node_id)
        found = sorted(path for path in log_dir.glob(pattern) if path.stat().st_size)
        assert found, f"nothing matches {pattern} in {log_dir}"
        return found

    topics = {"mixed": mixed, "transactional": transactional, "bulk": bulk}
    return SimpleNamespace(files=files, group=group, transactional_id=transactional_id, **topics)


def dump(files, *options):
    done = kafka_tool("dump-log", "--files", ",".join(map(str, files)), *options)
    # The tool exits with 0 whatever it finds.
    assert done.stderr == ""
    assert not re.search(r"isvalid: false|invalid bytes|Error at|mismatch", done.stdout, re.I)
    return done.stdout


def test_batches_keep_their_codec_and_their_records(stored):
    printed = dump(stored.files(f"{stored.mixed}-0/*.log"), "--deep-iteration", "--print-data-log")

    assert re.findall(r"compresscodec: (\w+) crc: \d+ isvalid: true", printed) == list(CODECS)
    assert re.findall(r"headerKeys: \[h\] key: k payload: (\w+)", printed) == list(CODECS)


def test_segments_follow_one_another(stored):
    segments = stored.files(f"{stored.bulk}-0/*.log")

    # With --deep-iteration the tool complains of any segment, Kafka's too, that starts past 0.
    offsets = re.findall(r"^baseOffset: (\d+) .* isvalid: true", dump(segments), re.M)

    assert len(segments) == 3
    assert list(map(int, offsets)) == list(range(BULK_RECORDS))


@pytest.mark.parametrize("suffix", ["index", "timeindex"])
def test_indexes_agree_with_their_segments(stored, suffix):
    indexes = stored.files(f"{stored.bulk}-0/*.{suffix}")

    assert dump(indexes, "--index-sanity-check").count("passed sanity check") == len(indexes) == 3
    assert dump(indexes, "--verify-index-only").splitlines() == [f"Dumping {i}" for i in indexes]
    offsets = list(map(int, re.findall(r"offset: (\d+)", dump(indexes))))
    assert len(offsets) > BULK_RECORDS / 2  # Each batch is larger than the index interval.
    assert offsets == sorted(set(offsets))


def test_markers_the_aborted_index_and_the_snapshot_tell_one_story(stored):
    directory = f"{stored.transactional}-0"
    log = dump(stored.files(f"{directory}/*.log"), "--deep-iteration")
    (producer_id,) = set(re.findall(r"producerId: (\d+)", log))

    markers = re.findall(r"\| offset: (\d+) .* endTxnMarker: (\w+)", log)
    aborted = dump(stored.files(f"{directory}/*.txnindex"))
    snapshot = dump(stored.files(f"{directory}/*.snapshot")[-1:])

    assert markers == [("2", "COMMIT"), ("5", "ABORT")]
    assert f"producerId: {producer_id} firstOffset: 3 lastOffset: 5 lastStableOffset: 6" in aborted
    assert re.search(rf"producerId: {producer_id} .* lastSequence: 3 lastOffset: 4 ", snapshot)


def test_the_offsets_topic_decodes(stored):
    printed = dump(stored.files("__consumer_offsets-*/*.log"), "--offsets-decoder")

    commit = f'"group":"{stored.group}","topic":"{stored.mixed}","partition":0'
    assert re.search(rf'{commit}.* payload: .*"offset":{len(CODECS)},', printed)
    assert re.search(rf'"group":"{stored.group}".* payload: .*"protocol":"range"', printed)


def test_the_transaction_log_decodes(stored):
    printed = dump(stored.files("__transaction_state-*/*.log"), "--transaction-log-decoder")

    entry = rf'"transactionalId":"{stored.transactional_id}".*"transactionStatus":"(\w+)"'
    assert re.findall(entry, printed) == [
        *("Empty", "Ongoing", "PrepareCommit", "CompleteCommit"),
        *("Ongoing", "PrepareAbort", "CompleteAbort", "Empty"),
    ]
