from contextlib import suppress
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.protocol.samples import MESSAGES, filled, instances, label
from tests.support.mangling import edits, mangled
from wirebroker.protocol import codec, frames
from wirebroker.protocol.messages import heartbeat, metadata
from wirebroker.protocol.primitives import MalformedMessage

VERSIONED = [(kind, version) for kind in MESSAGES for version in kind.VERSIONS]


@pytest.mark.parametrize("kind", MESSAGES, ids=label)
def test_every_version_carries_every_field_and_notices_any_cut(kind):
    for version in kind.VERSIONS:
        message = filled(kind, version, count())
        written = codec.encode(message, version)
        assert codec.decode(kind, version, written) == message
        for size in range(len(written)):
            with pytest.raises(MalformedMessage):
                codec.decode(kind, version, written[:size])


@settings(max_examples=400)
@given(st.sampled_from(VERSIONED), st.data())
def test_any_message_comes_back_as_it_went(versioned, data):
    kind, version = versioned
    message = data.draw(instances(kind, version))
    assert codec.decode(kind, version, codec.encode(message, version)) == message


@settings(max_examples=500)
@given(st.sampled_from(VERSIONED), edits)
def test_mangled_bytes_are_a_message_that_can_be_sent_or_are_malformed(versioned, changes):
    kind, version = versioned
    data = mangled(codec.encode(filled(kind, version, count()), version), changes)
    written = None
    with suppress(MalformedMessage):
        written = codec.encode(codec.decode(kind, version, data), version)
    if written is not None:
        assert codec.encode(codec.decode(kind, version, written), version) == written


def test_unknown_tagged_fields_are_skipped():
    message = heartbeat.Request("group", 1, "member")
    data = codec.encode(message, 4)[:-1] + b"\2" + b"\7\3abc" + b"\x80\1\0"
    assert codec.decode(heartbeat.Request, 4, data) == message


def test_the_allowance_of_elements_is_exact():
    data = codec.encode(metadata.Request([metadata.MetadataRequestTopic(name="t")] * 3), 1)
    assert len(codec.decode(metadata.Request, 1, data, max_elements=3).topics) == 3
    with pytest.raises(MalformedMessage, match="more than 2 array elements"):
        codec.decode(metadata.Request, 1, data, max_elements=2)


def test_a_string_that_no_reply_could_carry_is_not_let_in():
    def string_of(size):
        return size.to_bytes(2) + b"\xff" * size

    longest = codec.decode(heartbeat.Request, 0, string_of(10_922) + bytes(6))
    assert codec.decode(heartbeat.Request, 0, codec.encode(longest, 0)) == longest
    with pytest.raises(MalformedMessage, match="group_id is not UTF-8"):
        codec.decode(heartbeat.Request, 0, string_of(10_923) + bytes(6))
    with pytest.raises(MalformedMessage, match="client id is not UTF-8"):
        frames.RequestHeader(memoryview(bytes(8) + string_of(10_923)))
