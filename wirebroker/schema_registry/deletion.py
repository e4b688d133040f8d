"""Decides what deleting versions appends to the log. Permanent deletion follows a soft one."""

from collections.abc import Sequence

from wirebroker.schema_registry import records
from wirebroker.schema_registry.errors import Code, RegistryError
from wirebroker.schema_registry.models import Version
from wirebroker.schema_registry.records import StoreRecord
from wirebroker.schema_registry.state import LATEST, RegistryState
from wirebroker.schema_registry.subjects import context_of


def delete_subject(
    state: RegistryState, subject: str, *, is_permanent: bool
) -> tuple[list[StoreRecord], list[int]]:
    state.check_subject(subject, with_deleted=True)
    live = state.versions(subject)
    if is_permanent and live:
        message = f"Subject '{subject}' was not deleted first before being permanently deleted"
        raise RegistryError(Code.SUBJECT_NOT_SOFT_DELETED, message)
    if not is_permanent and not live:
        message = f"Subject '{subject}' was soft deleted. Set permanent=true to delete permanently"
        raise RegistryError(Code.SUBJECT_SOFT_DELETED, message)
    versions = state.versions(subject, with_deleted=is_permanent)
    appended = _delete(state, versions, is_permanent)
    if is_permanent:
        appended += [records.put_config(subject, None), records.put_mode(subject, None)]
    return appended, [each.version for each in versions]


def delete_version(
    state: RegistryState, subject: str, number: int, *, is_permanent: bool
) -> tuple[list[StoreRecord], int]:
    version = state.version(subject, number, with_deleted=is_permanent or number != LATEST)
    name = f"Subject '{subject}' Version {version.version}"
    if is_permanent and not version.is_deleted:
        message = f"{name} was not deleted first before being permanently deleted"
        raise RegistryError(Code.VERSION_NOT_SOFT_DELETED, message)
    if version.is_deleted and not is_permanent:
        message = f"{name} was soft deleted. Set permanent=true to delete permanently"
        raise RegistryError(Code.VERSION_SOFT_DELETED, message)
    return _delete(state, [version], is_permanent), version.version


def _delete(
    state: RegistryState, versions: Sequence[Version], is_permanent: bool
) -> list[StoreRecord]:
    subject, numbers = versions[0].subject, {each.version for each in versions}
    state.check_writable(subject)
    for number in sorted(numbers):
        for other in state.referring_to[subject, number]:
            goes_too = other.subject == subject and other.version in numbers
            if not goes_too and (is_permanent or not other.is_deleted):
                message = f"Version {other.version} of {other.subject} refers to version {number}."
                raise RegistryError(Code.REFERENCE_EXISTS, message)
    if not is_permanent:
        return [records.put_version(each._replace(is_deleted=True)) for each in versions]
    context = context_of(subject)
    highest = records.put_highest_id(context, state.highest_ids[context])
    return [highest, *map(records.remove_version, reversed(versions))]
