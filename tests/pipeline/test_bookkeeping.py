"""The stream's decisions that need no Spark."""

from datetime import timedelta

from spark_examples.weblogs.compaction import groups_to_merge
from spark_examples.weblogs.progress import PartitionTimes, Progress
from spark_examples.weblogs.storage import File


def test_a_day_of_small_files_stays_a_few_and_each_is_rewritten_a_few_times():
    files, rewritten, most = set(), 0, 0
    for batch in range(8640):
        files |= {File(f"events/date=1/{batch}-{n}", 4000, 0) for n in range(2)}
        for group in groups_to_merge(files) if batch % 10 == 9 else ():
            size = sum(each.size for each in group)
            files = files - set(group) | {File(f"events/date=1/{batch}", size, 0)}
            rewritten, most = rewritten + size, max(most, len(files))
    assert most <= 12
    assert rewritten <= 8 * sum(each.size for each in files)


def test_the_watermark_follows_the_slowest_partition_that_is_not_idle_and_never_goes_back():
    progress = Progress(60, False)

    def watermark(partitions, timeout_s):
        timeout = timeout_s and timedelta(seconds=timeout_s)
        progress.advance_watermark(partitions, timedelta(seconds=10), timeout)
        assert Progress.decode(progress.encode()) == progress
        return progress.watermark

    progress.note({0: PartitionTimes(500, last_shipped=1000), 1: PartitionTimes(100, 900)})
    assert watermark(3, None) == 0
    assert watermark(2, 99) == 90  # Partition 1 has a backlog.
    progress.note({0: PartitionTimes(400, last_shipped=1000)})
    assert watermark(2, 100) == 90
    assert watermark(2, 99) == watermark(3, None) == 490
