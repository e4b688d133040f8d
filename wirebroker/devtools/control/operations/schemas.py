"""Operations on the schema registry, for the console and for tests. Applications use its own port.

What they need is imported on first use. A subject may have a slash, so none is in a path.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Annotated, NamedTuple

from wirebroker.config.values import SettingError
from wirebroker.devtools.control.operation import Between, OperationContext, operation
from wirebroker.protocol.errors import ApiError, ErrorCode

if TYPE_CHECKING:
    from wirebroker.schema_registry.models import Definition, Version
    from wirebroker.schema_registry.state import RegistryState

SchemaText = Annotated[str, Between(0, 2 * 1024 * 1024)]


class Subject(NamedTuple):
    subject: str
    schema_type: str
    versions: list[int]
    latest_id: int
    compatibility: str
    mode: str


class SchemaReference(NamedTuple):
    name: str
    subject: str
    version: int


class SchemaVersion(NamedTuple):
    subject: str
    version: int
    id: int
    guid: str
    schema_type: str
    schema: str  # Laid out for reading.
    references: list[SchemaReference]


class Compatibility(NamedTuple):
    is_compatible: bool
    level: str
    messages: list[str]


@operation("GET", "/api/schemas")
async def list_subjects(context: OperationContext, subject: str | None = None) -> list[Subject]:
    """The subjects of the schema registry, or only `subject` if it is one."""

    def summaries(state: "RegistryState") -> Iterator[Subject]:
        for name in sorted(state.by_subject) if subject is None else [normalized(subject)]:
            if versions := state.versions(name):
                numbers, latest = [each.version for each in versions], versions[-1]
                level = state.config_in_effect(name)["compatibilityLevel"]
                mode = state.mode_in_effect(name)
                yield Subject(name, latest.definition.type, numbers, latest.id, level, mode)

    store = context.controls.require_registry().store
    from wirebroker.schema_registry.client.client import as_refusal
    from wirebroker.schema_registry.subjects import normalized

    with as_refusal():
        return await store.read(lambda state: list(summaries(state)))


@operation("GET", "/api/schemas/version")
async def get_schema(
    context: OperationContext, subject: str, version: int | None = None
) -> SchemaVersion:
    """One version of a subject, by default the latest."""
    return _described(await _version(context, subject, version))


@operation("GET", "/api/schemas/diff")
async def diff_schemas(context: OperationContext, subject: str, old: int, new: int) -> list[str]:
    """The lines of two versions. Each begins with "-" if it was removed, "+" if added, or " "."""
    versions = [await _version(context, subject, number) for number in (old, new)]
    from wirebroker.schema_registry.display import diff

    definitions = (each.definition for each in versions)
    return await context.controls.host.run_in_thread(partial(diff, *definitions))


@operation("POST", "/api/schemas/check", is_query=True)
async def check_schema(
    context: OperationContext,
    subject: str,
    schema: SchemaText,
    schema_type: str | None = None,
    references: dict[str, str] | None = None,
) -> Compatibility:
    """Whether the subject would take this schema, and if not, why."""
    registry = context.controls.require_registry().client
    definition = _definition(schema, schema_type, references)
    messages = await registry.incompatibilities(subject, definition)
    return Compatibility(not messages, await registry.compatibility(subject), messages)


@operation("POST", "/api/schemas")
async def register_schema(
    context: OperationContext,
    subject: str,
    schema: SchemaText,
    schema_type: str | None = None,
    references: dict[str, str] | None = None,
) -> SchemaVersion:
    """Register a schema, or find it if the subject has it.

    `schema_type` is AVRO, PROTOBUF or JSON, and by default follows from the text. `references`
    maps each name that it imports to a subject, or to "subject:version".
    """
    registry = context.controls.require_registry().client
    registered = await registry.register(subject, _definition(schema, schema_type, references))
    return await get_schema(context, subject, registered.version)


async def _version(context: OperationContext, subject: str, number: int | None) -> "Version":
    registry = context.controls.require_registry().client
    if number is None:
        return await registry.version(subject)
    return await registry.version(subject, number, with_deleted=True)  # Records may still name it.


def _definition(text: str, type: str | None, references: dict[str, str] | None) -> "Definition":
    from wirebroker.schema_registry.schema_files import definition_of

    with _as_invalid_request():
        return definition_of(text, type, (references or {}).items())


@contextmanager
def _as_invalid_request() -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        raise ApiError(ErrorCode.INVALID_REQUEST, str(error)) from None


def _described(version: "Version") -> SchemaVersion:
    from wirebroker.schema_registry.display import laid_out

    definition = version.definition
    references = [SchemaReference(*each) for each in definition.references]
    place = version.subject, version.version, version.id
    return SchemaVersion(*place, definition.guid, definition.type, laid_out(definition), references)
