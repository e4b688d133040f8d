import pytest

from wirebroker.config.properties import read_properties
from wirebroker.config.sources import load_settings
from wirebroker.config.values import SettingError

TEXT = """\
node.id=1
# A comment ends at its line's end \\
node.id = 2
! Another.

  broker.rack: Zürich \\u2603
log.dirs C:\\\\data,\\
    /var/lib/b\\ c
empty="""
EXPECTED = {
    "node.id": "2",
    "broker.rack": "Zürich \u2603",
    "log.dirs": "C:\\data,/var/lib/b c",
    "empty": "",
}


def read(tmp_path, data):
    path = tmp_path / "server.properties"
    path.write_bytes(data)
    return read_properties(str(path))


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "latin-1", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, encoding, newline):
    assert read(tmp_path, TEXT.replace("\n", newline).encode(encoding)) == EXPECTED


def test_a_trailing_comma_may_be_followed_by_a_setting_with_any_separator(tmp_path):
    found = read(tmp_path, b"log.dirs=/a,\nnum.partitions: 3")
    assert found == {"log.dirs": "/a,", "num.partitions": "3"}


@pytest.mark.parametrize(
    ("data", "complaint"),
    [
        (b"a=1,\\\r\n2\r\n\r\nlog.dirs=C:\\users", "line 4: .*four hex digits"),
        (b"#\nlog.dirs=C:\\data\\kafka", "line 2: a backslash is an escape"),
        (b"#\na=\\ud800", "line 2: .*surrogate"),
        ("a=1".encode("utf-16-le"), "line 1: .*UTF-8"),
        (bytes(2**20 + 1), "too large"),
    ],
    ids=["backslash", "windows path", "surrogate", "utf-16 without a mark", "huge"],
)
def test_a_file_that_cannot_be_understood_says_where(tmp_path, data, complaint):
    with pytest.raises(SettingError, match=f"server.properties.*{complaint}"):
        read(tmp_path, data)


def test_quotes_are_part_of_a_password_only(tmp_path):
    text = 'log.dirs="/a b" \n"node.id"=\u201c2\u201d\nbroker.rack=\'a\'\nssl.key.password="a"'
    assert read(tmp_path, text.encode()) == {
        "log.dirs": "/a b",
        "node.id": "2",
        "broker.rack": "a",
        "ssl.key.password": '"a"',
    }


@pytest.mark.parametrize(
    "line",
    [
        "num.partitions=3 # three",
        "listeners=PLAINTEXT://:9092,\\ \n  SSL://:9093",
        "listeners=localhost:9092",
        "log.dirs=/a,\n/b",
        "ssl.client.auht=required\nlisteners=SSL://:9093",
        "controller.quorum.voters=1@a:9093,2@b:9093",
    ],
)
def test_a_bad_setting_is_refused_with_its_line(tmp_path, line):
    path = tmp_path / "server.properties"
    path.write_text(f"# First.\nbroker.rack=a\\\n  b\n{line}\n")
    with pytest.raises(SettingError, match=r"server\.properties, line 4: "):
        load_settings(str(path), {}, {})


def test_a_path_that_is_no_file_is_named(tmp_path):
    with pytest.raises(SettingError, match="absent: No such file"):
        read_properties(str(tmp_path / "absent"))
    with pytest.raises(SettingError, match="Is a directory"):
        read_properties(str(tmp_path))
