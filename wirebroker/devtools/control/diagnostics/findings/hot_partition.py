"""One partition takes most of a topic's records."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence

_RECORDS, _BATCHES_WITHOUT_KEYS = 500, 500
_LEAST_SHARE, _MOST_SHARE = 0.5, 0.85  # Between them, three times its fair share.


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for topic, load in evidence.seen.loads.items():
        total = load.records.total()
        # Records without keys stay with one partition for a while, by design.
        if total >= _RECORDS and (load.keys or load.batches >= _BATCHES_WITHOUT_KEYS):
            ((partition, count),) = load.records.most_common(1)
            if count / total >= max(_LEAST_SHARE, min(3 / load.partition_count, _MOST_SHARE)):
                message = (
                    f"Partition {partition} of {topic} got {count} of {total} records, though "
                    f"there are {load.partition_count} partitions, so one consumer does most of "
                    "the work. Choose a key with more distinct values, or another partitioner."
                )
                yield load.client_id, message
