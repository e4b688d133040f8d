"""Decides what registering a schema appends to the log, and finds one that is registered."""

from dataclasses import replace
from typing import NamedTuple

from wirebroker.schema_registry import records
from wirebroker.schema_registry.compatibility import incompatibilities
from wirebroker.schema_registry.errors import Code, RegistryError
from wirebroker.schema_registry.models import Definition, Version
from wirebroker.schema_registry.parsing import invalid, parse, with_numbered_references
from wirebroker.schema_registry.records import StoreRecord
from wirebroker.schema_registry.state import RegistryState
from wirebroker.schema_registry.subjects import ANY_CONTEXT, GLOBAL_CONTEXT, context_of, split

_MAX_NUMBER = 2**31 - 1  # An id takes four bytes of a record.


class Candidate(NamedTuple):
    """A schema as a client gives it. Only an import names an id and a GUID."""

    subject: str
    definition: Definition
    normalize: bool = False
    id: int | None = None
    version: int | None = None
    guid: str | None = None


def canonical(state: RegistryState, candidate: Candidate) -> list[Definition]:
    """The form in which it is stored, then any other in which it may have been stored."""
    subject = candidate.subject
    given = with_numbered_references(state, subject, candidate.definition)
    schema = parse(state, subject, given)
    # As given too, since a log from another registry has that one's layout.
    forms = [replace(given, text=schema.text), given]
    if candidate.normalize or state.config_in_effect(subject).get("normalize"):
        references = tuple(sorted(given.references))
        forms.insert(0, replace(given, text=schema.normalized_text, references=references))
    return forms


def look_up(
    state: RegistryState, candidate: Candidate, *, with_deleted: bool = False
) -> Version | None:
    """Metadata and rules count only if the candidate has some."""
    found = [
        each
        for form in canonical(state, candidate)
        for each in state.by_text[candidate.subject, form.text]
        if (with_deleted or not each.is_deleted)
        and each.definition == _with_extras_of(each.definition, form)
        and candidate.id in (None, each.id)
        and candidate.version in (None, each.version)
    ]
    return max(found, key=lambda each: each.version, default=None)


def register(state: RegistryState, candidate: Candidate) -> tuple[list[StoreRecord], Version]:
    subject = candidate.subject
    if split(subject)[1] in ("", ANY_CONTEXT, "__GLOBAL") or subject.startswith(GLOBAL_CONTEXT):
        raise RegistryError(Code.INVALID_SUBJECT, f"{subject!r} is reserved, and names no subject.")
    live = state.versions(subject)
    if live and not candidate.definition.text and candidate.definition != Definition("AVRO", ""):
        # Only its metadata or rules change.
        extras = {name: getattr(candidate.definition, name) for name in ("metadata", "rule_set")}
        candidate = candidate._replace(definition=replace(live[-1].definition, **extras))
    if existing := look_up(state, candidate):  # In any mode, so that serializers keep working.
        return [], existing
    _check_mode(state, candidate)
    definition = canonical(state, candidate)[0]
    known = state.versions(subject, with_deleted=True)
    number = known[-1].version + 1 if known else 1
    if candidate.id is None:
        parse(state, subject, definition, is_new=True)
        if candidate.version not in (None, number):
            raise invalid(f"The next version is {number}, not {candidate.version}.")
        definition = _with_extras_of(live[-1].definition, definition) if live else definition
        if messages := incompatibilities(state, subject, definition, live):
            message = (
                "Schema being registered is incompatible with an earlier schema for subject "
                f'"{subject}", details: {" ".join(messages)}'
            )
            raise RegistryError(Code.INCOMPATIBLE_SCHEMA, message)
        id, definition = _with_id(state, context_of(subject), definition)
    else:
        id, number = candidate.id, candidate.version or number
        definition = definition.with_guid(candidate.guid)
        _check_import(state, Version(subject, number, id, definition))
    if max(id, number) > _MAX_NUMBER:
        raise _not_permitted(f"An id or a version is at most {_MAX_NUMBER}.")
    version = Version(subject, number, id, definition)
    superseded = [
        records.remove_version(each)
        for each in known
        if each.is_deleted
        and each.id == id
        and each.version < number
        and not state.referring_to[subject, each.version]
    ]
    return [records.put_version(version), *superseded], version


def _with_extras_of(other: Definition, definition: Definition) -> Definition:
    return replace(
        definition,
        metadata=definition.metadata or other.metadata,
        rule_set=definition.rule_set or other.rule_set,
    )


def _with_id(state: RegistryState, context: str, definition: Definition) -> tuple[int, Definition]:
    for each in state.by_guid[definition.digest]:
        if context_of(each.subject) == context and each.definition == definition:
            return each.id, each.definition
    return state.highest_ids[context] + 1, definition


def _check_mode(state: RegistryState, candidate: Candidate) -> None:
    state.check_writable(candidate.subject)
    is_importing = state.mode_in_effect(candidate.subject) == "IMPORT"
    if is_importing != (candidate.id is not None):
        needed = "read-write" if is_importing else "import"
        raise _not_permitted(f"Subject {candidate.subject} is not in {needed} mode")


def _check_import(state: RegistryState, new: Version) -> None:
    if any(
        each.definition != new.definition for each in state.by_id[context_of(new.subject), new.id]
    ):
        raise _not_permitted(f"Another schema has the id {new.id}.")
    if (old := state.by_subject.get(new.subject, new.subject, new.version)) and old.id != new.id:
        raise _not_permitted(f"Version {new.version} of {new.subject} has the id {old.id}.")


def _not_permitted(message: str) -> RegistryError:
    return RegistryError(Code.OPERATION_NOT_PERMITTED, message)
