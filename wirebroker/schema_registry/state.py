"""What the registry holds. Only `replay` changes it, so it is always a function of the log."""

import logging
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from copy import copy
from typing import Generic, TypeVar

from wirebroker.schema_registry import subjects
from wirebroker.schema_registry.errors import Code, RegistryError
from wirebroker.schema_registry.models import Json, Version, field
from wirebroker.schema_registry.records import StoreRecord
from wirebroker.schema_registry.subjects import GLOBAL, context_of

logger = logging.getLogger("wirebroker.registry")

KeyT = TypeVar("KeyT", bound=Hashable)

LATEST = -1
DEFAULT_CONFIG = {"compatibilityLevel": "BACKWARD"}
DEFAULT_MODE = "READWRITE"


class _Index(Generic[KeyT]):
    """The versions that have each key."""

    def __init__(self) -> None:
        self._versions: dict[KeyT, dict[tuple[str, int], Version]] = {}

    def __getitem__(self, key: KeyT) -> Iterable[Version]:
        return self._versions.get(key, {}).values()

    def __iter__(self) -> Iterator[KeyT]:
        return iter(self._versions)

    def __copy__(self) -> "_Index[KeyT]":
        copied = _Index[KeyT]()
        copied._versions = {key: dict(own) for key, own in self._versions.items()}
        return copied

    def get(self, key: KeyT, subject: str, number: int) -> Version | None:
        return self._versions.get(key, {}).get((subject, number))

    def update(self, key: KeyT, version: Version, *, is_present: bool) -> None:
        own = self._versions.setdefault(key, {})
        if is_present:
            own[version.subject, version.version] = version
        else:
            own.pop((version.subject, version.version), None)
            if not own:
                del self._versions[key]


class RegistryState:
    def __init__(self) -> None:
        self.by_subject = _Index[str]()
        self.by_id = _Index[tuple[str, int]]()  # With its context.
        self.by_guid = _Index[str]()
        self.by_text = _Index[tuple[str, str]]()  # With its subject.
        self.referring_to = _Index[tuple[str, int]]()
        self.highest_ids = Counter[str]()  # By context.
        self.configs: dict[str, Json] = {}
        self.modes: dict[str, str] = {}
        self._latest: dict[str, Version] = {}  # A cache.

    def copy(self) -> "RegistryState":
        copied = RegistryState()
        vars(copied).update({name: copy(part) for name, part in vars(self).items()})
        return copied

    def replay(self, record: StoreRecord) -> None:
        key, value = record
        subject = field(key, "subject", str, GLOBAL)
        match key["keytype"], value:
            case "SCHEMA", None:
                self._remove(subject, field(key, "version", int))
            case "SCHEMA", dict():
                self._put(
                    Version.from_json(value | {"subject": subject, "version": key["version"]})
                )
            case "DELETE_SUBJECT", {"version": int(last)}:  # Confluent's soft deletion.
                for each in self.versions(subject):
                    if each.version <= last:
                        self._put(each._replace(is_deleted=True))
            case "CONFIG", dict():
                self.configs[subject] = {
                    name: each
                    for name, each in value.items()
                    if name not in ("subject", "offset", "ts")
                }
            case "CONFIG", None:
                self.configs.pop(subject, None)
            case "MODE", {"mode": str(mode)}:
                self.modes[subject] = mode
            case "MODE", None:
                self.modes.pop(subject, None)
            case "NOOP", {"highestId": int(highest)}:
                self._note_id(context_of(subject), highest)

    def _put(self, version: Version) -> None:
        self._note_id(context_of(version.subject), version.id)
        self._remove(version.subject, version.version)
        other = next(iter(self.by_id[context_of(version.subject), version.id]), version)
        if other.definition != version.definition:
            message = "Records from another registry give the id %d to both %r and %r"
            logger.warning(message, version.id, other.subject, version.subject)
        self._index(version, is_present=True)

    def _remove(self, subject: str, number: int) -> None:
        if version := self.by_subject.get(subject, subject, number):
            self._index(version, is_present=False)

    def _note_id(self, context: str, id: int) -> None:
        self.highest_ids[context] = max(self.highest_ids[context], id)

    def _index(self, version: Version, *, is_present: bool) -> None:
        subject, definition = version.subject, version.definition
        self._latest.pop(subject, None)
        self.by_subject.update(subject, version, is_present=is_present)
        self.by_id.update((context_of(subject), version.id), version, is_present=is_present)
        for guid in {definition.guid, definition.digest}:
            self.by_guid.update(guid, version, is_present=is_present)
        self.by_text.update((subject, definition.text), version, is_present=is_present)
        for each in definition.references:
            target = subjects.relative_to(subject, each.subject), each.version
            self.referring_to.update(target, version, is_present=is_present)

    def versions(self, subject: str, *, with_deleted: bool = False) -> list[Version]:
        """Oldest first."""
        found = (each for each in self.by_subject[subject] if with_deleted or not each.is_deleted)
        return sorted(found, key=lambda each: each.version)

    def check_subject(self, subject: str, *, with_deleted: bool = False) -> None:
        if not any(with_deleted or not each.is_deleted for each in self.by_subject[subject]):
            raise RegistryError(Code.SUBJECT_NOT_FOUND, f"Subject '{subject}' not found.")

    def version(self, subject: str, number: int, *, with_deleted: bool = False) -> Version:
        self.check_subject(subject, with_deleted=with_deleted)
        if number == LATEST and with_deleted:
            return self.versions(subject, with_deleted=True)[-1]
        if number == LATEST:
            if subject not in self._latest:
                self._latest[subject] = self.versions(subject)[-1]
            return self._latest[subject]
        found = self.by_subject.get(subject, subject, number)
        if found is None or (found.is_deleted and not with_deleted):
            raise RegistryError(Code.VERSION_NOT_FOUND, f"Version {number} not found.")
        return found

    def with_id(self, id: int, subject: str) -> Iterable[Version]:
        """In the subject's context. For an unqualified one, also in any context that has it."""
        context, name = subjects.split(subject)
        if found := self.by_id[context, id]:
            return found
        for other in sorted(self.highest_ids) if name and context == "." else ():
            if any(
                each.subject == subjects.qualified(other, name) for each in self.by_id[other, id]
            ):
                return self.by_id[other, id]
        raise RegistryError(Code.SCHEMA_NOT_FOUND, f"Schema {id} not found")

    def config_in_effect(self, subject: str) -> Json:
        merged: Json = dict(DEFAULT_CONFIG)
        for scope in _scopes(subject):
            merged |= self.configs.get(scope, {})
        return merged

    def mode_in_effect(self, subject: str) -> str:
        modes = [self.modes[scope] for scope in _scopes(subject) if scope in self.modes]
        if "READONLY_OVERRIDE" in modes:
            return "READONLY_OVERRIDE"
        return modes[-1] if modes else DEFAULT_MODE

    def check_writable(self, subject: str) -> None:
        if self.mode_in_effect(subject).startswith("READONLY"):
            message = f"Subject {subject} is in read-only mode"
            raise RegistryError(Code.OPERATION_NOT_PERMITTED, message)


def _scopes(subject: str) -> Iterable[str]:
    """From the widest to the narrowest."""
    return subjects.GLOBAL_CONTEXT, GLOBAL, subjects.qualified(context_of(subject), ""), subject
