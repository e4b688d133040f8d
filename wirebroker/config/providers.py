"""Config providers, which resolve `${env:NAME}`, `${file:PATH:KEY}` and similar placeholders.

Only static settings are resolved. A client must not be able to read the broker's files or
environment by storing a placeholder as a dynamic config and describing it.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Final

from wirebroker.config import definitions
from wirebroker.config.text_file import read_text
from wirebroker.config.values import SettingError, invalid_value, non_empty_items

PROVIDERS: Final = "config.providers"

_PACKAGE: Final = "org.apache.kafka.common.config.provider."
_ENV: Final = f"{_PACKAGE}EnvVarConfigProvider"
_FILE: Final = f"{_PACKAGE}FileConfigProvider"
_DIRECTORY: Final = f"{_PACKAGE}DirectoryConfigProvider"
_ALLOWLISTS: Final = {
    _ENV: "allowlist.pattern",
    _FILE: "allowed.paths",
    _DIRECTORY: "allowed.paths",
}
_PLACEHOLDER: Final = r"\$\{([^}:]*):(?:([^}:]*):)?([^}]*)\}"  # ${provider:[path:]key}


class Resolved(str):
    """A value whose placeholders are resolved. Anything in it that looks like one is plain text."""


def is_provider_setting(name: str) -> bool:
    return name == PROVIDERS or name.startswith(f"{PROVIDERS}.")


def placeholders(text: str) -> list[tuple[str, str, str]]:
    """The provider, path and key of each placeholder."""
    return [] if "${" not in text or isinstance(text, Resolved) else re.findall(_PLACEHOLDER, text)


def resolve_for_broker(given: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    """An unknown setting is never read, so its placeholders are left alone."""
    known = (name for name in given if definitions.base_name(name) in definitions.BROKER)
    return resolve(given, known, environ)


def resolve(
    given: Mapping[str, str], names: Iterable[str], environ: Mapping[str, str]
) -> dict[str, str]:
    """A copy of `given`, with the placeholders in `names` resolved.

    A placeholder without a value is an error. Kafka keeps it as text, which can then become a
    password.
    """
    resolved = dict(given)
    if not (providers := non_empty_items(given.get(PROVIDERS, ""))):
        return resolved

    def fill(placeholder: re.Match[str]) -> str:
        provider, path, key = placeholder.groups("")
        if provider not in providers:
            return placeholder[0]
        try:
            return _look_up(given, provider, path, key, environ)
        except SettingError as error:
            raise SettingError(
                f"Cannot resolve {placeholder[0]} in {name}. {error}", name
            ) from None

    for name in names:
        if name in given and not is_provider_setting(name) and placeholders(given[name]):
            resolved[name] = Resolved(re.sub(_PLACEHOLDER, fill, given[name]))
    return resolved


def notices(given: Mapping[str, str]) -> list[str]:
    """Startup warnings about placeholders for Kafka's built-in providers that are not listed."""
    return [
        f"{name} has a placeholder, which is used as it is written, since {PROVIDERS} "
        "does not list its provider."
        for name, text in given.items()
        if definitions.base_name(name) in definitions.BROKER
        and any(provider in ("env", "file", "directory") for provider, *_ in placeholders(text))
    ]


def _look_up(
    given: Mapping[str, str], provider: str, path: str, key: str, environ: Mapping[str, str]
) -> str:
    prefix = f"{PROVIDERS}.{provider}"
    kind = given.get(f"{prefix}.class", "").strip()
    if kind not in _ALLOWLISTS:
        raise SettingError(
            f"Set {prefix}.class to one of {', '.join(_ALLOWLISTS)}: wirebroker runs no Java class."
        )
    allowlist = f"{prefix}.param.{_ALLOWLISTS[kind]}"
    for name in given:  # A mistyped allowlist would allow everything.
        if name.startswith(f"{prefix}.param") and name != allowlist:
            raise SettingError(f"Remove {name}: this provider takes only {allowlist}.")
    if bool(path) == (kind == _ENV):
        form = "NAME" if kind == _ENV else "PATH:KEY"
        raise SettingError(f"Write it as ${{{provider}:{form}}}.")
    if kind == _ENV:
        _check_pattern(allowlist, given.get(allowlist, ".*"), key)
        return _variable(environ, key)
    _check_allowed_paths(allowlist, given.get(allowlist, ""), path)
    read: Callable[[str, str], str] = _property if kind == _FILE else _file_in_directory
    return read(path, key)


def _check_pattern(setting: str, pattern: str, variable: str) -> None:
    try:
        is_allowed = re.fullmatch(pattern, variable)
    except re.error as error:
        raise invalid_value(setting, pattern, f"correct the regular expression ({error})") from None
    if not is_allowed:
        raise SettingError(f"{variable} does not match {setting}.")


def _check_allowed_paths(setting: str, text: str, path: str) -> None:
    if not text.strip():
        return
    allowed = non_empty_items(text)
    for each in allowed:
        if not (os.path.isabs(each) and os.path.exists(each)):
            raise invalid_value(setting, each, "list only absolute paths that exist")
    real = os.path.join(os.path.realpath(path), "")
    if not any(real.startswith(os.path.join(os.path.realpath(each), "")) for each in allowed):
        raise SettingError(f"{path} is outside {setting}.")


def _variable(environ: Mapping[str, str], name: str) -> str:
    if name not in environ:
        raise SettingError(f"The variable {name} is not set.")
    if re.search("[\ud800-\udfff]", environ[name]):
        raise SettingError(f"The variable {name} is not UTF-8 text.")
    return environ[name]


def _property(path: str, key: str) -> str:
    import javaproperties

    try:
        properties = javaproperties.loads(read_text(path))
    except javaproperties.InvalidUEscapeError:
        remedy = "write \\\\ for a backslash"
        raise SettingError(f"In {path}, \\u lacks its four hex digits: {remedy}.") from None
    if key not in properties:
        raise SettingError(f"{path} does not set {key}.")
    return properties[key]


def _file_in_directory(directory: str, name: str) -> str:
    if os.path.basename(name) != name:  # Or the key could escape allowed.paths.
        raise SettingError("The key must be the name of a file in that directory, not a path.")
    return read_text(os.path.join(directory, name))
