"""SCRAM credentials, stored as rows of the metadata image."""

from collections.abc import Iterator

from wirebroker.metadata.delta import TableEditor
from wirebroker.metadata.image import MetadataImage, Table
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.security.sasl.exchange import ScramCredential

MECHANISMS = {1: "SCRAM-SHA-256", 2: "SCRAM-SHA-512"}  # Keyed by wire value.


def credential_in(image: MetadataImage, mechanism: str, user: str) -> ScramCredential | None:
    if (fields := image.rows(Table.CREDENTIALS).get(_key(mechanism, user))) is None:
        return None
    salt, *keys = (bytes.fromhex(fields[each]) for each in ("salt", "stored_key", "server_key"))
    return ScramCredential(salt, fields["iterations"], *keys)


def users_in(image: MetadataImage) -> Iterator[str]:
    return (key.partition(" ")[2] for key in image.rows(Table.CREDENTIALS))


def put_credential(
    editor: TableEditor, mechanism: str, user: str, credential: ScramCredential
) -> None:
    fields = {k: v.hex() if isinstance(v, bytes) else v for k, v in credential._asdict().items()}
    editor.put(_key(mechanism, user), fields)


def remove_credential(editor: TableEditor, mechanism: str, user: str) -> None:
    if _key(mechanism, user) not in editor.rows:
        raise ApiError(ErrorCode.RESOURCE_NOT_FOUND, f"The user has no {mechanism} credential.")
    editor.remove(_key(mechanism, user))


def _key(mechanism: str, user: str) -> str:
    return f"{mechanism} {user}"
