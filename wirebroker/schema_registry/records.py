"""The records of `_schemas`, in Confluent's format: a JSON key and a JSON value."""

import json
from typing import NamedTuple, Self

from wirebroker.schema_registry.models import Json, Version


class StoreRecord(NamedTuple):
    key: Json
    value: Json | None  # None deletes what has that key.

    def encode(self) -> tuple[bytes, bytes | None]:
        return _encode(self.key), None if self.value is None else _encode(self.value)

    @property
    def own_key(self) -> bytes:
        """Its key as we write it."""
        keytype, subject = self.key["keytype"], self.key.get("subject") or ""
        is_version = keytype == "SCHEMA"
        return _encode(
            _version_key(subject, self.key["version"]) if is_version else _key(keytype, subject)
        )

    @classmethod
    def decode(cls, key: bytes | None, value: bytes | None) -> Self:
        return cls(json.loads(key or b""), None if value is None else json.loads(value))


def _encode(document: Json) -> bytes:
    """Compaction compares keys as bytes, so their spacing and order are those of Confluent's."""
    return json.dumps(document, separators=(",", ":"), ensure_ascii=False).encode()


def _key(keytype: str, subject: str) -> Json:
    return {"keytype": keytype, **({"subject": subject} if subject else {}), "magic": 0}


def put_version(version: Version) -> StoreRecord:
    return StoreRecord(remove_version(version).key, version.to_json())


def _version_key(subject: str, number: int) -> Json:
    return {"keytype": "SCHEMA", "subject": subject, "version": number, "magic": 1}


def remove_version(version: Version) -> StoreRecord:
    return StoreRecord(_version_key(version.subject, version.version), None)


def put_config(subject: str, config: Json | None) -> StoreRecord:
    return StoreRecord(_key("CONFIG", subject), config)


def put_mode(subject: str, mode: str | None) -> StoreRecord:
    return StoreRecord(_key("MODE", subject), None if mode is None else {"mode": mode})


def put_highest_id(context: str, highest: int) -> StoreRecord:
    """Our addition. Compaction would otherwise forget the id of a permanently deleted schema."""
    return StoreRecord(_key("NOOP", f":{context}:__highest_id"), {"highestId": highest})
