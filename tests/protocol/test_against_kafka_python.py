"""kafka-python's codec was written apart from ours, so the two are unlikely to share a mistake."""

import importlib
from itertools import count
from uuid import UUID

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka.protocol.api_message import ApiMessage

from tests.protocol.samples import MESSAGES, fields_at, filled, instances, label
from wirebroker.protocol import codec
from wirebroker.protocol.messages import api_versions
from wirebroker.protocol.schema import ApiRequest, Struct


def _shared_messages():
    theirs = {}
    for package in ("admin", "consumer", "metadata", "producer"):
        for name, kind in vars(importlib.import_module(f"kafka.protocol.{package}")).items():
            if isinstance(kind, type) and issubclass(kind, ApiMessage):
                theirs[name] = kind
    for ours in MESSAGES:
        if issubclass(ours, ApiRequest) and f"{ours.NAME}Request" in theirs:
            yield ours, theirs[f"{ours.NAME}Request"]
            yield ours.RESPONSE, theirs[f"{ours.NAME}Response"]


THEIRS = dict(_shared_messages())


THEIR_NAMES = {
    "cluster_authorized_operations": "authorized_operations",
    "topic_authorized_operations": "authorized_operations",
    "generation_id_or_member_epoch": "generation_id",
}


def read_by_them(ours, version):
    if isinstance(ours, api_versions.Response):
        ours.error_code = 0  # As a client should, it reads a failed one in the v0 layout.
    return THEIRS[type(ours)].decode(codec.encode(ours, version), version)


def shared_versions(kind):
    return [v for v in kind.VERSIONS if THEIRS[kind].min_version <= v <= THEIRS[kind].max_version]


def written_again(theirs, version):
    theirs._header = None  # Its decoder leaves that unset, and its encoder reads it.
    return theirs.encode(version)


def assert_same(ours, theirs, version):
    if isinstance(ours, Struct):
        names = {name.replace("_", ""): name for name in type(theirs)._struct.fields}
        for field in fields_at(type(ours), version):
            name = names.get(field.name.replace("_", "")) or THEIR_NAMES[field.name]
            their_value = getattr(theirs, name)
            if field.type == "uuid" and not field.array:
                their_value = their_value or UUID(int=0)
            assert_same(getattr(ours, field.name), their_value, version)
    elif isinstance(ours, list):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair, version)
    elif isinstance(theirs, set):  # It reads an int32 of authorised operations as a set of bits.
        assert ours % 2**32 == sum(1 << bit for bit in theirs)
    else:
        assert ours == (theirs.bytes if isinstance(theirs, UUID) else theirs)


def test_most_messages_have_a_counterpart():
    assert len(THEIRS) >= 50


@pytest.mark.parametrize("kind", THEIRS, ids=label)
def test_each_reads_what_the_other_writes(kind):
    for version in shared_versions(kind):
        ours = filled(kind, version, count())
        theirs = read_by_them(ours, version)
        assert_same(ours, theirs, version)
        assert codec.decode(kind, version, written_again(theirs, version)) == ours


@settings(max_examples=300)
@given(st.sampled_from([(k, v) for k in THEIRS for v in shared_versions(k)]), st.data())
def test_any_message_survives_a_trip_through_the_other(versioned, data):
    kind, version = versioned
    ours = data.draw(instances(kind, version))
    theirs = read_by_them(ours, version)
    assert codec.decode(kind, version, written_again(theirs, version)) == ours
