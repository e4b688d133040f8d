"""Brings the schemas that records need to another registry, under the same ids."""

from collections.abc import Callable, Iterable

import trio

from wirebroker.client.models import Record
from wirebroker.protocol.errors import ApiError
from wirebroker.schema_registry.client import resolver
from wirebroker.schema_registry.client.client import Refusal, RegistryClient
from wirebroker.schema_registry.models import Version
from wirebroker.schema_registry.serde.framing import PARTS, SchemaId, frame_of, topic_subject

_MAX_WARNINGS = 5
_RESTORE_TIMEOUT_S = 5


class SchemaCollector:
    def __init__(self, source: RegistryClient, warn: Callable[[str], None]) -> None:
        self._source = source
        self._warn = warn
        self._seen: set[tuple[SchemaId, str]] = set()
        self._missing = 0

    async def needed_by(
        self, records: Iterable[Record], as_topic: str | None = None
    ) -> list[Version]:
        """Those that it has not returned before, each after its references.

        For records that go to `as_topic`, a subject named for their topic is named for that one.
        """
        needed = []
        for record in records:
            for part in PARTS:
                subject, frame = topic_subject(record.topic, part), frame_of(record, part)
                if frame and (frame.id, subject) not in self._seen:
                    self._seen.add((frame.id, subject))
                    if version := await self._find(frame.id, subject, record):
                        needed += await resolver.references_of(self._source, version)
                        if version.subject == subject and as_topic:
                            version = version._replace(subject=topic_subject(as_topic, part))
                        needed.append(version)
        return needed

    async def _find(self, id: SchemaId, subject: str, record: Record) -> Version | None:
        try:
            found = await resolver.find(self._source, id, subject)
        except Refusal as refusal:
            if not refusal.is_not_found:
                raise
            if (count := self._missing + 1) <= _MAX_WARNINGS:
                place = f"offset {record.offset} of {record.topic}-{record.partition}"
                more = " Further ones are not reported." * (count == _MAX_WARNINGS)
                self._warn(f"The registry has no schema {id}, which {place} names.{more}")
            self._missing = count
            return None
        if not found.subject:
            return found._replace(subject=subject, version=found.id)
        live = await self._source.places_of(found.id, found.subject, with_deleted=False)
        return found._replace(is_deleted=(found.subject, found.version) not in live)


async def import_versions(target: RegistryClient, versions: Iterable[Version]) -> int:
    """Returns how many were new. An id that stands for another schema there is refused."""
    imported = 0
    for version in versions:
        try:
            imported += await _import(target, version)
        except ApiError as error:
            doing = f"import version {version.version} of {version.subject} as id {version.id}"
            raise ApiError(error.code, f"Cannot {doing}: {error.message}") from None
    return imported


async def _import(target: RegistryClient, version: Version) -> bool:
    subject = version.subject
    if (subject, version.version) in await target.places_of(version.id, subject):
        existing = await target.with_id(version.id, subject)
        if existing.definition == version.definition:
            return False
    mode = await target.own_mode(subject)
    if mode and mode.startswith("READONLY"):
        raise Refusal(422, 42205, "The subject is in read-only mode.")
    await target.set_mode(subject, "IMPORT")
    try:
        await target.import_version(version)
    finally:
        with trio.move_on_after(_RESTORE_TIMEOUT_S, shield=True):
            await target.set_mode(subject, mode)
    return True
