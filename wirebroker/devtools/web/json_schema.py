"""Converts an operation's results to JSON, and its types to JSON Schema.

A NamedTuple or dataclass is an object. Bytes are a string if UTF-8, and else `{"base64": ...}`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from functools import cache
from inspect import get_annotations
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin

from wirebroker.client.models import (
    Decoded,
    Record,
    RecordWithSchema,
    bytes_to_json,
    decoded_to_json,
)
from wirebroker.devtools.control.operation import REQUIRED, Between, Field, fields_of
from wirebroker.devtools.control.request_log import Exchange, RegistryExchange

Schema = dict[str, Any]

_SCALARS: Mapping[Any, Schema] = {
    bool: {"type": "boolean"},
    int: {"type": "integer", "format": "int64"},
    float: {"type": "number"},
    str: {"type": "string"},
    NoneType: {"type": "null"},
    Any: {},
}
# A result may be of the subclass, whose attributes are then further fields.
_SUBCLASSES: Mapping[Any, type] = {Record: RecordWithSchema, Exchange: RegistryExchange}
_BYTES: Schema = {
    "description": "Text stands for its UTF-8. Other bytes are given in base64.",
    "oneOf": [
        {"type": "string"},
        {
            "type": "object",
            "properties": {"base64": {"type": "string", "contentEncoding": "base64"}},
            "required": ["base64"],
            "additionalProperties": False,
        },
    ],
}


class TypeInfo(NamedTuple):
    """A type, taken apart."""

    kind: Any
    inner: tuple[Any, ...] = ()
    is_optional: bool = False
    bounds: Between | None = None


@cache
def type_info(annotation: Any) -> TypeInfo:
    origin, inner = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return type_info(inner[0])._replace(bounds=inner[1])
    if origin in (Union, UnionType):
        (present,) = (each for each in inner if each is not NoneType)
        return type_info(present)._replace(is_optional=True)
    if origin in (list, Sequence) or (origin is tuple and inner[-1] is ...):
        return TypeInfo(list, inner[:1])
    return TypeInfo(dict if origin is Mapping else origin or annotation, inner)


def to_json(value: Any) -> Any:
    """For `json.dumps`, and then `restore_numbers`."""
    if isinstance(value, bytes):
        return bytes_to_json(value)
    if is_dataclass(value):
        return to_json(vars(value))
    if isinstance(value, Decoded):
        return decoded_to_json(value)
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return to_json(value._asdict())
    if isinstance(value, tuple | list):
        return list(map(to_json, value))
    if isinstance(value, dict):
        return {name: to_json(each) for name, each in value.items()}
    return value


class Schemas:
    """JSON Schemas, which refer to those in `named` as OpenAPI's components."""

    def __init__(self) -> None:
        self.named: dict[str, Schema] = {}

    def of(self, annotation: Any, *, is_input: bool) -> Schema:
        info = type_info(annotation)
        schema = self._of_kind(info, is_input)
        if info.bounds:
            limits = ("minLength", "maxLength") if info.kind is str else ("minimum", "maximum")
            schema = schema | dict(zip(limits, info.bounds, strict=True))
        return {"anyOf": [schema, {"type": "null"}]} if info.is_optional else schema

    def of_field(self, field: Field, *, is_input: bool) -> Schema:
        schema = self.of(field.annotation, is_input=is_input)
        has_default = is_input and field.default is not REQUIRED and field.default is not None
        return schema | {"default": to_json(field.default)} if has_default else schema

    def of_fields(self, fields: Mapping[str, Field], *, is_input: bool) -> Schema:
        schema: Schema = {
            "type": "object",
            "properties": {n: self.of_field(f, is_input=is_input) for n, f in fields.items()},
            "required": [n for n, f in fields.items() if f.default is REQUIRED or not is_input],
        }
        return schema | {"additionalProperties": False} if is_input else schema

    def _of_kind(self, info: TypeInfo, is_input: bool) -> Schema:
        kind = info.kind
        if kind in _SCALARS:
            return _SCALARS[kind]
        if kind is Literal:
            return {"type": "string", "enum": list(info.inner)}
        inner = [self.of(each, is_input=is_input) for each in info.inner]
        if kind is list:
            return {"type": "array", "items": inner[0]}
        if kind is tuple:
            count = len(inner)
            return {"type": "array", "prefixItems": inner, "minItems": count, "maxItems": count}
        if kind is dict:
            setting = {"type": ["string", "number", "boolean"]}
            return {"type": "object", "additionalProperties": setting if is_input else inner[1]}
        name = "Bytes" if kind is bytes else kind.__name__
        schema = _BYTES if kind is bytes else self.of_fields(fields_of(kind), is_input=is_input)
        for field, annotation in get_annotations(_SUBCLASSES.get(kind, object)).items():
            schema["properties"][field] = self.of(annotation, is_input=is_input)
        if self.named.setdefault(name, schema) != schema:
            raise TypeError(f"Two shapes are named {name}")
        return {"$ref": f"#/components/schemas/{name}"}
