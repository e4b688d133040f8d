import pytest

from wirebroker.config.definitions import BROKER, GROUP, TOPIC
from wirebroker.config.values import SettingError, parse, render

ALL = {**BROKER, **GROUP, **TOPIC}


@pytest.mark.parametrize(
    ("name", "text", "value", "shown"),
    [
        ("preallocate", " TRUE\t", True, "true"),
        ("retention.ms", " +007 ", 7, "7"),
        ("retention.bytes", str(-(2**63)), -(2**63), str(-(2**63))),
        ("compression.gzip.level", "-1", -1, "-1"),
        ("min.cleanable.dirty.ratio", "1", 1.0, "1.0"),
        ("min.cleanable.dirty.ratio", ".25f", 0.25, "0.25"),
        ("min.cleanable.dirty.ratio", "0.00001", 1e-5, "1.0E-5"),
        ("log.cleaner.io.max.bytes.per.second", "12345678", 12345678.0, "1.2345678E7"),
        ("cleanup.policy", "delete , compact,delete", ("delete", "compact"), "delete,compact"),
        ("cleanup.policy", " ", (), ""),
        ("leader.replication.throttled.replicas", "0:1,0:1", ("0:1", "0:1"), "0:1,0:1"),
        ("leader.replication.throttled.replicas", "*", ("*",), "*"),
        ("group.consumer.migration.policy", "Upgrade", "Upgrade", "Upgrade"),
        ("share.auto.offset.reset", "by_duration:P1DT2H", *["by_duration:P1DT2H"] * 2),
    ],
)
def test_text_is_read_and_shown_as_in_kafka(name, text, value, shown):
    assert parse(ALL[name], text) == value
    assert render(parse(ALL[name], text)) == shown


@pytest.mark.parametrize(
    ("name", "text", "remedy"),
    [
        ("preallocate", "yes", "true or false"),
        ("retention.ms", "", "whole number"),
        ("retention.ms", "1_000", "whole number"),
        ("retention.ms", "1.0", "whole number"),
        ("retention.ms", "9" * 5000, "64 bits"),
        ("retention.ms", str(2**63), "64 bits"),
        ("segment.bytes", str(2**31), "32 bits"),
        ("offsets.topic.replication.factor", str(2**15), "16 bits"),
        ("retention.ms", "-2", "at least -1"),
        ("compression.gzip.level", "0", "1 to 9, or -1"),
        ("min.cleanable.dirty.ratio", "1.01", "0 to 1"),
        ("min.cleanable.dirty.ratio", "0,5", "decimal"),
        ("min.cleanable.dirty.ratio", "nan", "decimal"),
        ("compression.type", "ZSTD", "one of gzip"),
        ("cleanup.policy", "shred", "only compact, delete"),
        ("cleanup.policy", "delete,", "empty item"),
        ("log.dirs", "", "at least one"),
        ("leader.replication.throttled.replicas", "*,0:1", "partition:broker"),
        ("share.auto.offset.reset", "by_duration:P", "ISO 8601"),
        ("remote.log.storage.manager.class.name", "", "give a value"),
        ("num.partitions", "one\ntwo", "whole number"),
    ],
    ids=lambda text: text[:40],
)
def test_a_bad_value_gets_one_short_line_with_the_name_and_the_remedy(name, text, remedy):
    with pytest.raises(SettingError, match=f"for {name}: .*{remedy}") as raised:
        parse(ALL[name], text)
    assert "\n" not in str(raised.value)
    assert len(str(raised.value)) < 400
