"""Decides what a change of config or mode appends to the log."""

from wirebroker.schema_registry import records, subjects
from wirebroker.schema_registry.compatibility import LEVELS
from wirebroker.schema_registry.errors import Code, RegistryError, unsupported
from wirebroker.schema_registry.models import Json, field
from wirebroker.schema_registry.records import StoreRecord
from wirebroker.schema_registry.state import RegistryState

MODES = ("READWRITE", "READONLY", "READONLY_OVERRIDE", "IMPORT")
_CONFIG_TYPES = {"compatibility": str, "normalize": bool, "compatibilityGroup": str}


def set_config(state: RegistryState, subject: str, given: Json) -> tuple[list[StoreRecord], Json]:
    state.check_writable(subject)
    _check_names(given, state.config_in_effect(subject)["compatibilityLevel"])
    changes = {
        name: value
        for name, kind in _CONFIG_TYPES.items()
        if (value := field(given, name, kind)) is not None
    }
    config = state.configs.get(subject, {}) | changes
    if (level := config.pop("compatibility", None)) is not None:
        if level.upper() not in LEVELS:
            message = f"Invalid compatibility level. Valid values are {', '.join(LEVELS)}."
            raise RegistryError(Code.INVALID_COMPATIBILITY_LEVEL, message)
        config["compatibilityLevel"] = changes["compatibility"] = level.upper()
    return [records.put_config(subject, config)], changes


def _check_names(given: Json, level: str) -> None:
    """A client may send back what it read, which has the level as `compatibilityLevel`."""
    for name, value in given.items():
        if value is None or name in _CONFIG_TYPES:
            continue
        if name != "compatibilityLevel":
            raise unsupported(f"the config {name!r:.60}")
        if value != level and given.get("compatibility") is None:
            message = '"compatibilityLevel" is only read. To change the level, set "compatibility".'
            raise RegistryError(Code.UNPROCESSABLE, message)


def delete_config(state: RegistryState, subject: str) -> tuple[list[StoreRecord], Json]:
    state.check_writable(subject)
    if subject and subject not in state.configs:
        raise RegistryError(Code.SUBJECT_NOT_FOUND, f"Subject '{subject}' has no config.")
    return [records.put_config(subject, None)], state.config_in_effect(subject)


def set_mode(
    state: RegistryState, subject: str, given: Json, *, is_forced: bool
) -> tuple[list[StoreRecord], Json]:
    if (mode := field(given, "mode", str, "").upper()) not in MODES:
        raise RegistryError(
            Code.INVALID_MODE, f"Invalid mode. Valid values are {', '.join(MODES)}."
        )
    if mode == "IMPORT" and state.mode_in_effect(subject) != mode and not is_forced:
        is_context = not subjects.split(subject)[1]
        covered = [each for each in state.by_subject if subjects.has_prefix(each, subject)]
        if any(state.versions(each) for each in (covered if is_context else [subject])):
            message = "Cannot import since found existing subjects. Add force=true to go on."
            raise RegistryError(Code.OPERATION_NOT_PERMITTED, message)
    return [records.put_mode(subject, mode)], {"mode": mode}


def delete_mode(state: RegistryState, subject: str) -> tuple[list[StoreRecord], Json]:
    if subject and subject not in state.modes:
        raise RegistryError(Code.SUBJECT_NOT_FOUND, f"Subject '{subject}' has no mode.")
    return [records.put_mode(subject, None)], {"mode": state.mode_in_effect(subject)}
