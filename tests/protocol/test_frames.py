from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from wirebroker.protocol.frames import FrameBuffer
from wirebroker.protocol.primitives import MalformedMessage


@given(st.lists(st.binary(min_size=1, max_size=20), max_size=8), st.data())
def test_any_split_of_the_stream_gives_the_same_frames(bodies, data):
    stream = b"".join(len(body).to_bytes(4) + body for body in bodies)
    cuts = sorted(data.draw(st.lists(st.integers(0, len(stream)))))
    buffer, taken = FrameBuffer(20), []
    for start, end in pairwise([0, *cuts, len(stream)]):
        buffer.feed(stream[start:end])
        while data.draw(st.booleans()) and (frame := buffer.next_frame()) is not None:
            taken.append(frame)
        consumed = sum(4 + len(frame) for frame in taken)
        assert buffer.size == end - consumed
        assert buffer.peek(6) == stream[consumed:end][:6]
    taken += iter(buffer.next_frame, None)
    assert taken == bodies  # Only now, since later bytes must not change an earlier frame.
    assert buffer.missing_bytes() == 4


@pytest.mark.parametrize("length", [-(2**31), -1, 0, 21])
def test_a_length_outside_the_limit_is_refused_before_its_body_comes(length):
    buffer = FrameBuffer(20)
    buffer.feed(length.to_bytes(4, signed=True))
    with pytest.raises(MalformedMessage, match=f"its length is {length}"):
        buffer.next_frame()
