"""Changing the image's tables, which hold what security needs: ACLs, credentials, quotas."""

from collections.abc import Mapping
from typing import Any

from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import Row, Table
from wirebroker.protocol.errors import ApiError, ErrorCode

MAX_ROWS = 100_000
MAX_KEY_CHARACTERS = 2000


class TableEditor:
    """Each edit sees those before it."""

    def __init__(self, draft: MetadataDelta, table: Table) -> None:
        self.rows = dict(draft.image.rows(table))
        self._draft = draft
        self._table = table

    def put(self, key: str, fields: Mapping[str, Any]) -> None:
        """The fields must come back from JSON as they went in."""
        if len(key) > MAX_KEY_CHARACTERS:
            message = f"Its names may have {MAX_KEY_CHARACTERS} characters together."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        if key not in self.rows and len(self.rows) >= MAX_ROWS:
            message = f"A cluster holds at most {MAX_ROWS} {self._table}."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        if self.rows.get(key) != fields:
            self.rows[key] = fields
            self._draft.changes.append(Row(self._table, key, fields))

    def remove(self, key: str) -> None:
        if self.rows.pop(key, None) is not None:
            self._draft.changes.append(Row(self._table, key, None))
