"""`SchemaRegistry`: columns that decode and encode a registry's Avro and Protobuf."""

from collections.abc import Mapping
from typing import Literal

from pyspark.sql import Column
from pyspark.sql import functions as F

from wirebroker.config.values import SettingError
from wirebroker.protocol.errors import ApiError
from wirebroker.schema_registry.client.client import RegistryClient
from wirebroker.schema_registry.client.http_transport import HttpTransport
from wirebroker.schema_registry.state import LATEST
from wirebroker.spark import avro_columns, blocking
from wirebroker.spark.errors import SetupError
from wirebroker.spark.framing import by_schema_id
from wirebroker.spark.installation import AVRO, PROTOBUF
from wirebroker.spark.protobuf_columns import Message
from wirebroker.spark.session import require_loaded
from wirebroker.spark.subject import Registered, resolve, writers_for

OnError = Literal["fail", "null"]

_LIBRARIES = {"AVRO": AVRO, "PROTOBUF": PROTOBUF}
_TIMEOUT_S = 10


class SchemaRegistry:
    """Each method fetches schemas when it is called, and its column then needs no registry.

    `version` is the subject's latest by default. `options` go to Spark's function of that name.
    """

    def __init__(self, url: str) -> None:
        try:
            self._client = RegistryClient(HttpTransport(url, None, _TIMEOUT_S))
        except SettingError as error:
            raise SetupError(str(error)) from None

    def from_avro(
        self,
        data: Column | str,
        subject: str,
        *,
        version: int | None = None,
        on_error: OnError = "fail",
        options: Mapping[str, str] | None = None,
    ) -> Column:
        """Reads the records of every version of the subject as that one version."""
        fail, given, column = _fails(on_error), _checked(options), _column(data)
        reader, writers = self._fetch("AVRO", subject, version, with_writers=True)
        branches = [avro_columns.branch(column, each, reader, given) for each in writers]
        return by_schema_id(column, subject, branches, fail=fail).alias("value")

    def to_avro(self, data: Column | str, subject: str, *, version: int | None = None) -> Column:
        writer, _ = self._fetch("AVRO", subject, version)
        return avro_columns.encode(_column(data), writer).alias("value")

    def from_protobuf(
        self,
        data: Column | str,
        subject: str,
        *,
        message: str | None = None,
        version: int | None = None,
        on_error: OnError = "fail",
        options: Mapping[str, str] | None = None,
    ) -> Column:
        """Reads that message, in every version of the subject, as it is in that one version."""
        fail, given, column = _fails(on_error), _checked(options), _column(data)
        reader, writers = self._fetch("PROTOBUF", subject, version, with_writers=True)
        wanted = Message(reader, message)
        branches = [wanted.branch(column, each, given) for each in writers]
        return by_schema_id(column, subject, branches, fail=fail).alias("value")

    def to_protobuf(
        self,
        data: Column | str,
        subject: str,
        *,
        message: str | None = None,
        version: int | None = None,
        options: Mapping[str, str] | None = None,
    ) -> Column:
        writer, _ = self._fetch("PROTOBUF", subject, version)
        return Message(writer, message).encode(_column(data), _checked(options)).alias("value")

    def _fetch(
        self, type: str, subject: str, number: int | None, *, with_writers: bool = False
    ) -> tuple[Registered, list[Registered]]:
        async def fetch() -> tuple[Registered, list[Registered]]:
            chosen = await self._client.version(subject, LATEST if number is None else number)
            if chosen.definition.type != type:
                raise SetupError(f"Subject {subject!r} is {chosen.definition.type}, not {type}.")
            writers = await writers_for(self._client, chosen) if with_writers else []
            return await resolve(self._client, chosen), writers

        require_loaded(_LIBRARIES[type])
        try:
            return blocking.run(fetch)
        except ApiError as error:
            raise SetupError(f"Cannot get the schemas of {subject!r}: {error.message}") from None


def _column(data: Column | str) -> Column:
    return F.col(data) if isinstance(data, str) else data


def _fails(on_error: str) -> bool:
    if on_error not in ("fail", "null"):
        raise SetupError(f'on_error is "fail" or "null", not {on_error!r}.')
    return on_error == "fail"


def _checked(options: Mapping[str, str] | None) -> Mapping[str, str]:
    for name in options or ():
        if instead := {"mode": "on_error", "avroschema": "version"}.get(name.lower()):
            raise SetupError(f"The option {name} is set for you: give `{instead}` instead.")
    return options or {}
