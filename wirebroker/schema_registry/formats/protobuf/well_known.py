"""The files that a schema may import without a reference."""

from functools import cache
from importlib import resources
from importlib.resources.abc import Traversable

from wirebroker.schema_registry.formats.protobuf import protoc

DESCRIPTOR = "google/protobuf/descriptor.proto"

# Confluent's clients have these built in, so the names and numbers must be theirs.
_CONFLUENT = {
    "confluent/meta.proto": f"""
        syntax = "proto3";
        package confluent;
        import "{DESCRIPTOR}";
        message Meta {{
          string doc = 1; map<string, string> params = 2;
          repeated string tags = 3; repeated Rule rules = 4;
        }}
        message Rule {{ string name = 1; string doc = 2; string expr = 3; string sql = 4; }}
    """
    + "".join(
        f"extend google.protobuf.{owner.title().replace('_', '')}Options"
        f" {{ Meta {owner}_meta = 1088; }}"
        for owner in ("file", "message", "field", "enum", "enum_value")
    ),
    "confluent/type/decimal.proto": """
        syntax = "proto3";
        package confluent.type;
        message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }
    """,
    "confluent/type/variant.proto": """
        syntax = "proto3";
        package confluent.type;
        message Variant { bytes metadata = 1; bytes value = 2; }
    """,
    # The path in older Python clients.
    "confluent/types/decimal.proto": """
        syntax = "proto3";
        import public "confluent/type/decimal.proto";
    """,
}


@cache
def _google() -> dict[str, Traversable]:
    included = protoc.package_directory() / "_proto/google/protobuf"
    directories: dict[str, Traversable] = {
        "google/protobuf": included,
        "google/protobuf/compiler": included / "compiler",
        "google/type": resources.files("google.type"),
    }
    return {
        f"{prefix}/{file.name}": file
        for prefix, directory in directories.items()
        for file in directory.iterdir()
        if file.name.endswith(".proto")
    }


def source(name: str) -> str | None:
    if file := _google().get(name):
        return file.read_text(encoding="utf-8")
    return _CONFLUENT.get(name)
