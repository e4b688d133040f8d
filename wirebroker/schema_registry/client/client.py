"""`RegistryClient`: the REST API's calls that the tools need. Every failure is an `ApiError`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from http import HTTPStatus
from typing import Any, NamedTuple, Protocol

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.schema_registry import subjects
from wirebroker.schema_registry.errors import Code, RegistryError
from wirebroker.schema_registry.models import Definition, Json, Version
from wirebroker.schema_registry.state import LATEST

_VERSIONS = "/subjects/{subject}/versions"
_MAX_CONTEXTS = 20


class RestCall(NamedTuple):
    method: str
    route: str  # Such as "/subjects/{subject}".
    path: Mapping[str, str]
    query: Mapping[str, str]
    body: Json | None


class Transport(Protocol):
    async def send(self, call: RestCall) -> Any:
        """Returns the reply's JSON."""


class Refusal(ApiError):
    """The registry has answered with an error."""

    def __init__(self, status: int, registry_code: int, message: str) -> None:
        self.is_not_found = status == HTTPStatus.NOT_FOUND
        self.registry_code = registry_code
        code = ErrorCode.RESOURCE_NOT_FOUND if self.is_not_found else ErrorCode.INVALID_REQUEST
        is_outage = status >= HTTPStatus.INTERNAL_SERVER_ERROR
        super().__init__(ErrorCode.BROKER_NOT_AVAILABLE if is_outage else code, message)


@contextmanager
def as_refusal() -> Iterator[None]:
    try:
        yield
    except RegistryError as error:
        raise Refusal(error.code.http_status, error.code, error.message) from None


class RegistryClient:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def subjects(self) -> list[str]:
        listed = await self._call("GET", "/subjects")
        with _reading_reply():
            return sorted(map(str, listed))

    async def version_numbers(self, subject: str, *, with_deleted: bool = False) -> list[int]:
        query = {"deleted": "true"} if with_deleted else {}
        listed = await self._call("GET", _VERSIONS, query, subject=subject)
        with _reading_reply():
            return sorted(map(int, listed))

    async def version(
        self, subject: str, number: int = LATEST, *, with_deleted: bool = False
    ) -> Version:
        query = {"deleted": "true"} if with_deleted else {}
        name = "latest" if number == LATEST else str(number)
        route = _VERSIONS + "/{version}"
        found = await self._call("GET", route, query, subject=subject, version=name)
        with _reading_reply():
            return Version.from_json(found)

    async def with_id(self, id: int, subject: str) -> Version:
        """Under that subject if it is there, in any context. Else under any in the subject's."""
        places, name = await self.places_of(id, subject), subjects.split(subject)[1]
        own = [each for each in places if subjects.split(each[0])[1] == name]
        for context in () if own or not places or name != subject else await self._contexts():
            other = subjects.qualified(context, name)
            if own := [each for each in await self.places_of(id, other) if each[0] == other]:
                subject = other
                break
        found = await self._call("GET", "/schemas/ids/{id}", {"subject": subject}, id=str(id))
        with _reading_reply():
            return Version(*max(own or places[:1] or [("", 0)]), id, Definition.from_stored(found))

    async def _contexts(self) -> list[str]:
        """Besides the default. Each counts its own ids, and a record does not name its context."""
        listed = await self._get_if_found("/contexts") or []
        with _reading_reply():
            return [str(each) for each in listed if each != "."][:_MAX_CONTEXTS]

    async def with_guid(self, guid: str, subject: str) -> Version:
        found = await self._call("GET", "/schemas/guids/{guid}/ids", guid=guid)
        with _reading_reply():
            context, id = min((str(each["context"]), int(each["id"])) for each in found)
        version = await self.with_id(id, subjects.qualified(context, subject))
        return version._replace(definition=version.definition.with_guid(guid))

    async def places_of(
        self, id: int, subject: str, *, with_deleted: bool = True
    ) -> list[tuple[str, int]]:
        """The subjects and versions that have this id."""
        query = {"subject": subject, "deleted": str(with_deleted).lower()}
        found = await self._get_if_found("/schemas/ids/{id}/versions", query, id=str(id)) or []
        with _reading_reply():
            return [(str(each["subject"]), int(each["version"])) for each in found]

    async def register(self, subject: str, definition: Definition) -> Version:
        body = definition.to_json()
        await self._call("POST", _VERSIONS, body=body, subject=subject)
        # Older registries answer a registration with only the id.
        found = await self._call("POST", "/subjects/{subject}", body=body, subject=subject)
        with _reading_reply():
            return Version(subject, int(found["version"]), int(found["id"]), definition)

    async def import_version(self, version: Version) -> None:
        """The subject must be in IMPORT mode."""
        body = version.definition.to_json() | {"id": version.id, "version": version.version}
        await self._call("POST", _VERSIONS, body=body, subject=version.subject)
        if version.is_deleted:
            route, number = _VERSIONS + "/{version}", str(version.version)
            await self._call("DELETE", route, subject=version.subject, version=number)

    async def incompatibilities(self, subject: str, definition: Definition) -> list[str]:
        """Why it would be refused under the subject's compatibility level."""
        route, query = "/compatibility" + _VERSIONS, {"verbose": "true"}
        found = await self._call("POST", route, query, definition.to_json(), subject=subject)
        with _reading_reply():
            messages = list(map(str, found.get("messages") or ["The registry gives no reason."]))
            return [] if found["is_compatible"] else messages

    async def compatibility(self, subject: str) -> str:
        query = {"defaultToGlobal": "true"}
        found = await self._call("GET", "/config/{subject}", query, subject=subject)
        with _reading_reply():
            return str(found["compatibilityLevel"])

    async def set_compatibility(self, subject: str, level: str) -> None:
        await self._call("PUT", "/config/{subject}", body={"compatibility": level}, subject=subject)

    async def own_mode(self, subject: str) -> str | None:
        found = await self._get_if_found("/mode/{subject}", subject=subject)
        with _reading_reply():
            return None if found is None else str(found["mode"])

    async def set_mode(self, subject: str, mode: str | None) -> None:
        if mode is None:
            await self._call("DELETE", "/mode/{subject}", subject=subject)
        else:
            query = {"force": "true"}
            await self._call("PUT", "/mode/{subject}", query, {"mode": mode}, subject=subject)

    async def _get_if_found(
        self, route: str, query: Mapping[str, str] | None = None, **path: str
    ) -> Any:
        try:
            return await self._call("GET", route, query, None, **path)
        except Refusal as refusal:
            if not refusal.is_not_found:
                raise
            return None

    async def _call(
        self,
        method: str,
        route: str,
        query: Mapping[str, str] | None = None,
        body: Json | None = None,
        **path: str,
    ) -> Any:
        if path.get("subject") == "":
            raise Refusal(Code.INVALID_SUBJECT.http_status, Code.INVALID_SUBJECT, "Name a subject.")
        return await self._transport.send(RestCall(method, route, path, query or {}, body))


@contextmanager
def _reading_reply() -> Iterator[None]:
    try:
        yield
    except (AttributeError, KeyError, OverflowError, RegistryError, TypeError, ValueError):
        message = "The reply is not a schema registry's. Check the registry's URL."
        raise ApiError(ErrorCode.UNKNOWN_SERVER_ERROR, message) from None
