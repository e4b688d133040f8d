"""The compiled codec and the same file run as Python must agree."""

import importlib.util
import sys
from itertools import count
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.protocol.samples import MESSAGES, filled
from tests.support.mangling import edits, mangled
from wirebroker.protocol import codec
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.server.process import IS_COMPILED

VERSIONED = [(kind, version) for kind in MESSAGES for version in kind.VERSIONS]


def from_source(name):
    spec = importlib.util.spec_from_file_location(
        name, Path(codec.__file__).with_name(f"{name}.py")
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(scope="module")
def uncompiled():
    if not IS_COMPILED:
        pytest.skip("the codec has not been compiled")
    with pytest.MonkeyPatch.context() as patches:
        types = from_source("wire_types")
        patches.setattr("wirebroker.protocol.wire_types", types)
        patches.setitem(sys.modules, "wirebroker.protocol.wire_types", types)
        return from_source("codec")


def outcome(module, kind, version, data):
    try:
        return module.encode(module.decode(kind, version, data, max_elements=20), version)
    except MalformedMessage as error:
        return str(error)


@settings(max_examples=300)
@given(st.sampled_from(VERSIONED), edits)
def test_any_bytes_give_the_same_message_or_the_same_error(uncompiled, versioned, changes):
    kind, version = versioned
    assert type(uncompiled.schema_of(kind, version)) is not type(codec.schema_of(kind, version))
    data = mangled(codec.encode(filled(kind, version, count()), version), changes)
    assert outcome(uncompiled, kind, version, data) == outcome(codec, kind, version, data)
