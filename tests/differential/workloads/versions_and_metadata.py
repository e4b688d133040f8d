"""ApiVersions, Metadata, DescribeCluster, DescribeTopicPartitions, and frames gone wrong."""

import importlib
import pkgutil
import struct

from tests.differential.actors import topics
from tests.differential.workloads import story
from wirebroker.protocol import messages
from wirebroker.protocol.messages import (
    api_versions,
    describe_cluster,
    describe_topic_partitions,
    metadata,
)
from wirebroker.protocol.topics import OFFSETS_TOPIC, TRANSACTIONS_TOPIC


def _named(*names):
    return [metadata.MetadataRequestTopic(name=name) for name in names]


@story
def versions(duel):
    for version in api_versions.Request.VERSIONS:
        duel.ask(api_versions.Request("client", "1.0"), version)
        for name in ("", "-dash", "dot.", "two words", "a.b-c", "é", "a\n"):
            duel.ask(api_versions.Request(name, "1.0"), version)
            duel.ask(api_versions.Request("client", name), version)
    for unknown in (6, 100, 32767):
        duel.ask(api_versions.Request("client", "1.0"), unknown)
    own_id = duel.ask(describe_cluster.Request()).cluster_id
    for cluster_id in (own_id, "another", "", None):
        for node_id in (1, 2, -1, -2):
            duel.ask(api_versions.Request("client", "1.0", cluster_id, node_id), 5)


@story
def cluster(duel):
    for version in describe_cluster.Request.VERSIONS:
        for endpoint_type in (1, 2, 0, 3, -1):
            for flag in (False, True):
                duel.ask(describe_cluster.Request(flag, endpoint_type, duel.chance(0.5)), version)


@story
def metadata_at_every_version(duel):
    topic = topics.create(duel, 3)
    for version in metadata.Request.VERSIONS:
        for asked in (None, [], _named(topic.name), _named("not legal", topic.name, topic.name)):
            duel.ask(metadata.Request(asked), version)


@story
def metadata_walk(duel):
    known = [topics.create(duel, 2), topics.create(duel, 11)]
    names = [known[0].name, known[1].name, OFFSETS_TOPIC, TRANSACTIONS_TOPIC]
    names += [duel.name("missing"), *topics.ILLEGAL_NAMES]
    for _ in range(120):
        version = duel.version(metadata, first=4)
        asked = _named(*duel.some(names, 4))
        if version >= 10 and duel.chance(0.5):
            asked = asked[: duel.pick(0, 0, 1)] + [
                metadata.MetadataRequestTopic(topic.id, duel.pick(None, "", known[0].name))
                for topic in duel.some([*known, topics.missing(duel)], 3)
            ]
        elif version >= 10 and duel.chance(0.1):
            asked += _named(None)
        asked = duel.mostly(asked, None)
        duel.ask(metadata.Request(asked, False, duel.chance(0.5), duel.chance(0.5)), version)


@story
def auto_creation(duel):
    for version in (duel.version(metadata, last=3), duel.version(metadata, first=4)):
        name = duel.name("auto")
        topics.describe(duel, name)
        topics.describe(duel, name)
        duel.ask(metadata.Request(_named(name, duel.pick(*topics.ILLEGAL_NAMES))), version)
        topics.describe(duel, name, version=13)
    duel.ask(metadata.Request(None), 13)


@story
def pages_of_partitions(duel):
    wire = describe_topic_partitions
    known = [topics.create(duel, count).name for count in (3, 1, 4)]
    for name in (known[0], *topics.ILLEGAL_NAMES):
        duel.ask(wire.Request([wire.TopicRequest(name)]))
    for _ in range(60):
        names = duel.some(
            [*known, known[0], duel.name("missing"), "a b", OFFSETS_TOPIC], 5, least=0
        )
        limit = duel.mostly(duel.random.randint(1, 6), 2000, 0, -1, 2**31 - 1)
        start = wire.Cursor(duel.mostly(duel.pick(*known), "zz"), duel.mostly(1, 0, 3, 9, -1))
        asked, cursor = [wire.TopicRequest(name) for name in names], duel.pick(None, None, start)
        for _page in range(4):
            if not (cursor := duel.ask(wire.Request(asked, limit, cursor)).next_cursor):
                break


def _reframed(edit):
    def edit_frame(frame):
        body = edit(frame[4:])
        return struct.pack(">i", len(body)) + body

    return edit_frame


@story
def damaged_frames(duel):
    request = metadata.Request(_named("not legal"))
    edits = [
        lambda _: struct.pack(">i", -1),
        lambda _: struct.pack(">i", 2**31 - 1),
        lambda _: b"GET / HTTP/1.1\r\n\r\n",
        _reframed(lambda body: body[:5]),
        _reframed(lambda body: body[:-5]),
        _reframed(lambda body: body + b"left over"),
        _reframed(lambda body: struct.pack(">h", 999) + body[2:]),
        _reframed(lambda body: struct.pack(">h", -1) + body[2:]),
        _reframed(lambda body: body[:2] + struct.pack(">h", -1) + body[4:]),
        _reframed(lambda body: body[:8] + struct.pack(">h", 500) + body[10:]),
        _reframed(lambda body: body[:8] + struct.pack(">h", -1) + body[10 + len("main") :]),
    ]
    for edit_frame in edits:
        for version in (duel.version(metadata, last=8), duel.version(metadata, first=9)):
            duel.ask(request, version, edit_frame=edit_frame)
    unknown_tag = _reframed(lambda body: body[:-1] + b"\x01\x63\x02ab")
    duel.ask(request, duel.version(metadata, first=9), edit_frame=unknown_tag)


def _blank(kind):
    """With defaults, and with every nested struct present."""
    message = kind()
    for field in kind.FIELDS:
        is_struct = isinstance(field.type, type) and not field.array
        if is_struct and getattr(message, field.name) is None:
            setattr(message, field.name, _blank(field.type))
    return message


@story
def every_api_cut_short_or_out_of_range(duel):
    for file in pkgutil.iter_modules(messages.__path__):
        wire = importlib.import_module(f"{messages.__name__}.{file.name}")
        if hasattr(wire, "Request"):
            request = _blank(wire.Request)
            duel.ask(request, edit_frame=_reframed(lambda body: body[:-1]))
            duel.ask(request, request.VERSIONS.stop)
            duel.ask(request, request.VERSIONS.start - 1)
