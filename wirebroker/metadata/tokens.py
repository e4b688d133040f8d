"""Delegation tokens (KIP-48) as rows of the metadata image. The HMAC is derived, never stored."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from wirebroker.metadata.delta import TableEditor
from wirebroker.metadata.image import MetadataImage, Rows, Table
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.security.resources import Principal


class DelegationToken(NamedTuple):
    id: str
    owner: Principal
    requester: Principal
    renewers: tuple[Principal, ...]
    issued_ms: int
    expires_ms: int
    last_ms: int  # The max timestamp: no renewal extends the token past it.

    @property
    def principals(self) -> tuple[Principal, ...]:
        return self.owner, self.requester, *self.renewers


def token_hmac(token_id: str, key: str) -> bytes:
    import hmac

    return hmac.digest(key.encode(), token_id.encode(), "sha512")


def token_in(image: MetadataImage, token_id: str) -> DelegationToken | None:
    fields = image.rows(Table.TOKENS).get(token_id)
    return None if fields is None else _token(token_id, fields)


def tokens_in(rows: Rows) -> Iterator[DelegationToken]:
    return (_token(*each) for each in rows.items())


def find_token(rows: Rows, secret: bytes, key: str) -> DelegationToken:
    import hmac

    for token_id, fields in rows.items():
        if hmac.compare_digest(token_hmac(token_id, key), secret):
            return _token(token_id, fields)
    raise ApiError(ErrorCode.DELEGATION_TOKEN_NOT_FOUND)


def put_token(editor: TableEditor, token: DelegationToken) -> None:
    fields = {
        "principals": [[each.type, each.name] for each in token.principals],
        "times_ms": [token.issued_ms, token.expires_ms, token.last_ms],
    }
    editor.put(token.id, fields)


def _token(token_id: str, fields: Mapping[str, Any]) -> DelegationToken:
    owner, requester, *renewers = (Principal(*each) for each in fields["principals"])
    return DelegationToken(token_id, owner, requester, tuple(renewers), *fields["times_ms"])
