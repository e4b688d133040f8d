"""Compiles a schema and what it imports into descriptors.

Each file is written to a temporary directory under a generated name, and each import is rewritten
to such a name, so no path from a schema or a reference reaches the file system.
"""

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.message import DecodeError

from wirebroker.schema_registry.formats.child_process import JobFailed
from wirebroker.schema_registry.formats.protobuf import protoc, well_known
from wirebroker.schema_registry.formats.protobuf.preprocessor import preprocess
from wirebroker.schema_registry.formats.schema import InvalidSchema

ROOT = ""  # The name of the schema itself, which no import can have.
_ARGUMENTS = ["--proto_path=.", "--include_imports", "--retain_options", "--descriptor_set_out=out"]
_GENERATED_NAME = re.compile(r"(?:\./)?(wirebroker-\d+\.proto)")
_ERRORS_SHOWN = 5


def compile_files(source_of: Callable[[str], str]) -> dict[str, FileDescriptorProto]:
    """Compiles `source_of(ROOT)`. Returns the files by import path, each after its imports."""
    file_names: dict[str, str] = {}
    pending: list[str] = []

    def add(name: str) -> str:
        if name not in file_names:
            # protoc recognises descriptor.proto by its name.
            generated = f"wirebroker-{len(file_names)}.proto"
            file_names[name] = name if name == well_known.DESCRIPTOR else generated
            pending.append(name)
        return file_names[name]

    def add_import(name: str) -> str:
        if name == ROOT:
            raise InvalidSchema("An import path is empty.")
        return add(name)

    add(ROOT)
    with tempfile.TemporaryDirectory(prefix="wirebroker-") as directory:
        while pending:
            name = pending.pop()
            path = Path(directory, file_names[name])
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                path.write_bytes(preprocess(source_of(name), add_import).encode())
            except UnicodeEncodeError as error:
                raise InvalidSchema("The schema is not valid Unicode.") from error
        names = {file_name: name for name, file_name in file_names.items()}
        try:
            protoc.run(directory, [*_ARGUMENTS, file_names[ROOT]])
            files = FileDescriptorSet.FromString(Path(directory, "out").read_bytes()).file
        except JobFailed as error:
            raise InvalidSchema(_describe(error.errors, names)) from None
        except (DecodeError, UnicodeDecodeError) as error:
            raise InvalidSchema(f"The compiled schema cannot be read: {error}.") from error
    for file in files:
        file.name = names[file.name]
        file.dependency[:] = [names[name] for name in file.dependency]
        file.option_dependency[:] = [names[name] for name in file.option_dependency]
    return {file.name: file for file in files}


def _describe(errors: list[str], names: dict[str, str]) -> str:
    text = " ".join(error[:500].removesuffix(".") + "." for error in errors[:_ERRORS_SHOWN])
    text = _GENERATED_NAME.sub(lambda match: names.get(match[1], match[1]) or "schema", text)
    return f"The schema does not compile: {text}"
