"""Fetches every version of a subject, since a Spark plan cannot call the registry."""

from typing import NamedTuple

import trio

from wirebroker.schema_registry.client import resolver
from wirebroker.schema_registry.client.client import RegistryClient, as_refusal
from wirebroker.schema_registry.formats.schema import Schema
from wirebroker.schema_registry.models import Version
from wirebroker.schema_registry.parsing import parse
from wirebroker.schema_registry.records import put_version
from wirebroker.schema_registry.state import RegistryState


class Registered(NamedTuple):
    id: int
    version: int
    schema: Schema
    references: list[Version]  # Indirect ones too.


async def resolve(registry: RegistryClient, version: Version) -> Registered:
    references, state = await resolver.references_of(registry, version), RegistryState()
    for each in references:
        state.replay(put_version(each))
    with as_refusal():
        schema = await trio.to_thread.run_sync(parse, state, version.subject, version.definition)
    return Registered(version.id, version.version, schema, references)


async def writers_for(registry: RegistryClient, reader: Version) -> list[Registered]:
    """Newest first. Soft-deleted versions are included, since their records remain."""
    by_id: dict[int, Registered] = {}
    for number in reversed(await registry.version_numbers(reader.subject, with_deleted=True)):
        each = await registry.version(reader.subject, number, with_deleted=True)
        if each.definition.type == reader.definition.type and each.id not in by_id:
            by_id[each.id] = await resolve(registry, each)
    return list(by_id.values())
