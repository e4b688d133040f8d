"""Fetches a registered schema with all that it refers to, and parses it."""

from functools import partial

from wirebroker.host.machine import RunInThread
from wirebroker.schema_registry import subjects
from wirebroker.schema_registry.client.client import RegistryClient, as_refusal
from wirebroker.schema_registry.formats.codec import Codec
from wirebroker.schema_registry.models import Version
from wirebroker.schema_registry.parsing import MAX_REFERENCE_DEPTH, invalid, parse
from wirebroker.schema_registry.records import put_version
from wirebroker.schema_registry.serde.framing import SchemaId
from wirebroker.schema_registry.state import LATEST, RegistryState

_MAX_REFERENCES = 1000


async def find(registry: RegistryClient, id: SchemaId, subject: str) -> Version:
    if isinstance(id, int):
        return await registry.with_id(id, subject)
    return await registry.with_guid(id, subject)


async def references_of(registry: RegistryClient, version: Version) -> list[Version]:
    """Indirect ones too, each after those that it refers to."""
    found: dict[tuple[str, int], Version] = {}

    async def visit(parent: Version, depth: int) -> None:
        for _, name, number in parent.definition.references:
            if (subject := subjects.relative_to(parent.subject, name), number) in found:
                continue
            if depth == MAX_REFERENCE_DEPTH or len(found) == _MAX_REFERENCES:
                raise invalid("Its references are too many, or go too deep.")
            referenced = await registry.version(subject, number, with_deleted=number != LATEST)
            await visit(referenced, depth + 1)
            found[subject, number] = referenced

    with as_refusal():
        await visit(version, 0)
    return list(found.values())


async def codec_of(registry: RegistryClient, version: Version, run_in_thread: RunInThread) -> Codec:
    state = RegistryState()
    for each in await references_of(registry, version):
        state.replay(put_version(each))
    with as_refusal():
        schema = await run_in_thread(partial(parse, state, version.subject, version.definition))
    return schema.codec
