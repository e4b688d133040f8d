"""Every message class, and hypothesis strategies for what one version of it can carry."""

import importlib
import pkgutil
from functools import cache

from hypothesis import strategies as st

from wirebroker.protocol import internal, messages
from wirebroker.protocol.schema import Message


def _signed(bits):
    return st.integers(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


# The long ones need a second byte for a compact length.
_BYTES = st.binary(max_size=4) | st.just(b"b" * 127)
_SCALARS = {
    "bool": st.booleans(),
    "int8": _signed(8),
    "int16": _signed(16),
    "int32": _signed(32),
    "int64": _signed(64),
    "uint16": st.integers(0, 2**16 - 1),
    "uint32": st.integers(0, 2**32 - 1),
    "float64": st.floats(allow_nan=False),
    "uuid": st.binary(min_size=16, max_size=16),
    "string": st.sampled_from(["", "name", "é\0😀", "s" * 127]),
    "bytes": _BYTES,
    "records": _BYTES,
}


def _all_messages():
    names = [module.name for module in pkgutil.iter_modules(messages.__path__)]
    modules = [importlib.import_module(f"{messages.__name__}.{name}") for name in names]
    for module in (*modules, internal):
        for kind in vars(module).values():
            is_own = isinstance(kind, type) and kind.__module__ == module.__name__
            if is_own and issubclass(kind, Message):
                yield kind


MESSAGES = list(_all_messages())


def label(kind):
    return f"{kind.__module__.rpartition('.')[2]}.{kind.__name__}"


def fields_at(kind, version):
    """Without the tagged fields of our own, which another codec drops."""
    kafkas = (field for field in kind.FIELDS if (field.tag or 0) < 10_000)
    return [field for field in kafkas if field.first <= version <= field.last]


@cache
def instances(kind, version):
    return st.builds(kind, **{f.name: _values(f, version) for f in fields_at(kind, version)})


def _values(field, version):
    values = _SCALARS.get(field.type)
    if values is None:
        values = instances(field.type, version)
    if field.array:
        values = st.lists(values, max_size=2)
    return values | st.none() if version >= field.nullable_from else values


def filled(kind, version, numbers):
    """With every field set, and each to a value of its own, so that two cannot be swapped."""

    def value_of(field):
        number = next(numbers) % 100 + 2
        if not isinstance(field.type, str):
            return filled(field.type, version, numbers)
        data = bytes([number]) * 16
        others = {"bool": number % 2 == 0, "string": f"é{number}", "float64": number / 2}
        return (others | dict.fromkeys(("uuid", "bytes", "records"), data)).get(field.type, number)

    return kind(
        **{
            field.name: [value_of(field), value_of(field)] if field.array else value_of(field)
            for field in fields_at(kind, version)
        }
    )
