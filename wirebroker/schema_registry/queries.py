"""The answers to the REST API's GET requests, and to those POSTs that change nothing."""

from collections.abc import Iterable
from typing import Any, cast

from wirebroker.schema_registry import registration, subjects
from wirebroker.schema_registry.call import Call
from wirebroker.schema_registry.compatibility import incompatibilities
from wirebroker.schema_registry.errors import Code, RegistryError, unsupported
from wirebroker.schema_registry.models import Json, Version
from wirebroker.schema_registry.parsing import parse
from wirebroker.schema_registry.state import LATEST, RegistryState


def served(state: RegistryState, call: Call, version: Version, default: str = "") -> Json:
    """The version, with its schema in the `format` that was asked for."""
    document, wanted = version.to_json(), call.query.get("format", default)
    if (version.definition.type, wanted) == ("PROTOBUF", "serialized"):
        schema = parse(state, version.subject, version.definition)
        return document | {"schema": cast(Any, schema).serialized}
    if wanted not in ("", "default", "serialized"):  # Clients send the last for any type.
        raise unsupported(f"format={wanted:.60}")
    return document


def _listed(call: Call, versions: Iterable[Version]) -> list[Version]:
    if call.flag("deletedOnly"):
        return [each for each in versions if each.is_deleted]
    return [each for each in versions if call.flag("deleted") or not each.is_deleted]


def _subjects_with_prefix(state: RegistryState, call: Call) -> list[str]:
    default = "" if "context" in call.path else subjects.ANY_CONTEXT
    prefix = call.in_context(call.query.get("subjectPrefix", default))
    return sorted(each for each in state.by_subject if subjects.has_prefix(each, prefix))


def list_subjects(state: RegistryState, call: Call) -> list[str]:
    def is_listed(subject: str) -> bool:
        if call.flag("deletedOnly"):
            return not state.versions(subject)
        return bool(_listed(call, state.by_subject[subject]))

    return call.page(list(filter(is_listed, _subjects_with_prefix(state, call))))


def list_schemas(state: RegistryState, call: Call) -> list[Json]:
    found: list[Version] = []
    for subject in _subjects_with_prefix(state, call):
        versions = _listed(call, state.versions(subject, with_deleted=True))
        found += versions[-1:] if call.flag("latestOnly") else versions
    return [each.to_json() for each in call.page(found)]


def list_contexts(state: RegistryState, call: Call) -> list[str]:
    return call.page(sorted({".", *map(subjects.context_of, state.by_subject)}))


def list_versions(state: RegistryState, call: Call) -> list[int]:
    with_deleted = call.flag("deleted") or call.flag("deletedOnly")
    state.check_subject(call.subject, with_deleted=with_deleted)
    versions = _listed(call, state.versions(call.subject, with_deleted=True))
    return call.page([each.version for each in versions])


def get_version(state: RegistryState, call: Call) -> Json:
    version = state.version(call.subject, call.version, with_deleted=call.flag("deleted"))
    return served(state, call, version)


def latest_with_metadata(state: RegistryState, call: Call) -> Json:
    keys, values = call.query.getlist("key"), call.query.getlist("value")
    if len(keys) != len(values):
        raise RegistryError(Code.UNPROCESSABLE, "Each key needs a value.")
    for version in reversed(_listed(call, state.versions(call.subject, with_deleted=True))):
        if list(map(version.definition.properties.get, keys)) == values:
            return served(state, call, version)
    raise RegistryError(Code.SCHEMA_NOT_FOUND, "Schema not found")


def referenced_by(state: RegistryState, call: Call) -> list[int]:
    version = state.version(call.subject, call.version, with_deleted=True)
    referring = _listed(call, state.referring_to[version.subject, version.version])
    return call.page(sorted({each.id for each in referring}))


def _with_id(state: RegistryState, call: Call) -> Iterable[Version]:
    if "guid" in call.path:
        if found := state.by_guid[call.path["guid"].lower()]:
            return found
    elif (text := call.path["id"]).isdecimal() and len(text) <= 10:
        return state.with_id(int(text), call.in_context(call.query.get("subject", "")))
    raise RegistryError(Code.SCHEMA_NOT_FOUND, "Schema not found")


def get_schema(state: RegistryState, call: Call) -> Json:
    version = next(iter(_with_id(state, call)))
    document = version.definition.to_json() | {"schema": served(state, call, version)["schema"]}
    if call.flag("fetchMaxId"):
        document["maxId"] = state.highest_ids[subjects.context_of(version.subject)]
    return document


def subjects_of_schema(state: RegistryState, call: Call) -> list[str]:
    return call.page(sorted({each.subject for each in _listed(call, _with_id(state, call))}))


def versions_of_schema(state: RegistryState, call: Call) -> list[Json]:
    places = sorted((each.subject, each.version) for each in _listed(call, _with_id(state, call)))
    return [{"subject": subject, "version": version} for subject, version in call.page(places)]


def ids_of_guid(state: RegistryState, call: Call) -> list[Json]:
    ids = {(subjects.context_of(each.subject), each.id) for each in _with_id(state, call)}
    return [{"context": context, "id": id} for context, id in sorted(ids)]


def look_up(state: RegistryState, call: Call) -> Json:
    with_deleted = call.flag("deleted")
    state.check_subject(call.subject, with_deleted=with_deleted)
    if found := registration.look_up(state, call.candidate, with_deleted=with_deleted):
        return served(state, call, found)
    raise RegistryError(Code.SCHEMA_NOT_FOUND, "Schema not found")


def check_compatibility(state: RegistryState, call: Call) -> Json:
    earlier = state.versions(call.subject)
    if "version" in call.path and call.version == LATEST:
        earlier = earlier[-1:]
    elif "version" in call.path:
        earlier = [each for each in earlier if each.version == call.version]
        if not earlier:
            raise RegistryError(Code.VERSION_NOT_FOUND, f"Version {call.version} not found.")
    try:
        definition = registration.canonical(state, call.candidate)[0]
        parse(state, call.subject, definition, is_new=True)
        messages = incompatibilities(state, call.subject, definition, earlier)
    except RegistryError as error:
        if error.code != Code.INVALID_SCHEMA or not call.flag("verbose"):
            raise
        messages = [error.message]
    verdict: Json = {"is_compatible": not messages}
    return verdict | {"messages": messages} if call.flag("verbose") else verdict


def get_config(state: RegistryState, call: Call) -> Json:
    if not call.subject or call.flag("defaultToGlobal"):
        return state.config_in_effect(call.subject)
    if call.subject in state.configs:
        return state.configs[call.subject]
    message = f"Subject '{call.subject}' does not have subject-level compatibility configured"
    raise RegistryError(Code.CONFIG_NOT_SET, message)


def get_mode(state: RegistryState, call: Call) -> Json:
    if not call.subject or call.flag("defaultToGlobal"):
        return {"mode": state.mode_in_effect(call.subject)}
    if call.subject in state.modes:
        return {"mode": state.modes[call.subject]}
    message = f"Subject '{call.subject}' does not have subject-level mode configured"
    raise RegistryError(Code.MODE_NOT_SET, message)
