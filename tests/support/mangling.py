"""Damage to bytes that were valid, since bytes drawn at random fail at the first check."""

from hypothesis import strategies as st

_PATCHES = st.binary(max_size=3) | st.sampled_from(
    [b"\xff" * 4, b"\x7f\xff\xff\xff", b"\xff\xff\xff\xff\x0f", b"\x80" * 11, b"\xff" * 9 + b"\1"]
)
edits = st.lists(
    st.tuples(st.integers(0, 2**16), st.integers(0, 4), _PATCHES), min_size=1, max_size=3
)


def mangled(data, changes):
    """`changes` come from `edits`."""
    out = bytearray(data)
    for place, removed, patch in changes:
        start = place % (len(out) + 1)
        out[start : start + removed] = patch
    return bytes(out)
