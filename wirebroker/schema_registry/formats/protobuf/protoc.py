"""Finds and runs protoc."""

import importlib.util
from pathlib import Path

from wirebroker.schema_registry.formats import child_process
from wirebroker.schema_registry.formats.schema import InvalidSchema


def package_directory() -> Path:
    spec = importlib.util.find_spec("grpc_tools")
    if spec is None or spec.origin is None:
        raise InvalidSchema(
            "Protobuf schemas need the package grpcio-tools, which is not installed. "
            "It has no wheel for Windows on ARM; an x64 Python works there."
        )
    return Path(spec.origin).parent


def run(directory: str, arguments: list[str]) -> None:
    """Raises `JobFailed` with its errors."""
    package_directory()
    try:
        child_process.run("compile_proto", directory, arguments)
    except child_process.JobTimedOut:
        message = f"The schema takes over {child_process.MAX_SECONDS} seconds to compile."
        raise InvalidSchema(message) from None
