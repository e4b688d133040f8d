"""The compatibility levels: which earlier versions a schema is checked against, and which way."""

from collections.abc import Sequence

from wirebroker.schema_registry.formats.schema import InvalidSchema
from wirebroker.schema_registry.models import Definition, Version
from wirebroker.schema_registry.parsing import invalid, parse
from wirebroker.schema_registry.state import RegistryState

LEVELS = (
    *("NONE", "BACKWARD", "FORWARD", "FULL"),
    *("BACKWARD_TRANSITIVE", "FORWARD_TRANSITIVE", "FULL_TRANSITIVE"),
)
_MAX_MESSAGES = 20


def incompatibilities(
    state: RegistryState, subject: str, definition: Definition, earlier: Sequence[Version]
) -> list[str]:
    """`earlier` is oldest first. The messages are of the newest one that it conflicts with."""
    new, config = parse(state, subject, definition), state.config_in_effect(subject)
    direction, _, is_transitive = config["compatibilityLevel"].partition("_")
    if group := config.get("compatibilityGroup"):
        own = definition.properties.get(group)
        earlier = [each for each in earlier if each.definition.properties.get(group) == own]
    if direction == "NONE":
        return []
    for version in reversed(earlier if is_transitive else earlier[-1:]):
        name = f"version {version.version}"
        if version.definition.type != definition.type:
            return [f"It is of type {definition.type}, and {name} of {version.definition.type}."]
        old, messages = parse(state, subject, version.definition), list[str]()
        try:
            if direction != "FORWARD":
                prefix = f"It cannot read data of {name}"
                messages += (f"{prefix}: {each}" for each in new.incompatibilities(old))
            if direction != "BACKWARD":
                prefix = f"Its data cannot be read with {name}"
                messages += (f"{prefix}: {each}" for each in old.incompatibilities(new))
        except InvalidSchema as error:
            raise invalid(str(error)) from None
        if messages:
            return messages[:_MAX_MESSAGES]
    return []
