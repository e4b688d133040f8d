"""A JAAS file's KafkaServer sections, as the sasl.jaas.config of each listener and mechanism."""

import re
from collections.abc import Mapping, Sequence
from typing import Final

from wirebroker.config.security_views import listener_prefix
from wirebroker.config.values import SettingError

_PLAIN_MODULE: Final = "org.apache.kafka.common.security.plain.PlainLoginModule"
_MECHANISMS: Final = {
    _PLAIN_MODULE: ("plain",),
    "org.apache.kafka.common.security.scram.ScramLoginModule": ("scram-sha-256", "scram-sha-512"),
}
_TOKEN: Final = re.compile(
    r"""(?P<blank>\s+ | //[^\n]* | /\*.*?\*/)
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | [^\s{};="']+ | .""",
    re.VERBOSE | re.DOTALL,
)


def sections(text: str, path: str) -> dict[str, list[str]]:
    """The entries of each section, without comments. Errors never quote it: it has passwords."""
    found: dict[str, list[str]] = {}
    entries: list[str] | None = None
    words: list[str] = []
    for token in _TOKEN.finditer(text):
        match token[0]:
            case _ if token["blank"]:
                continue
            case "{" if entries is None and len(words) == 1:
                entries = found.setdefault(words.pop(), [])
            case ";" if entries is not None and words:
                entries.append(" ".join(words) + ";")
                words = []
            case "}" if entries is not None and not words:
                entries = None
            case ";" if not words:
                continue
            case "{" | "}" | ";" | '"' | "'":
                line = text.count("\n", 0, token.start()) + 1
                raise SettingError(f"{path}, line {line}: misplaced brace, semicolon or quote.")
            case word:
                words.append(word)
    if entries is not None or words:
        raise SettingError(f"{path} ends inside a section: close it with }};")
    return found


def to_settings(text: str, path: str, listeners: Sequence[str]) -> dict[str, str]:
    by_name, found = sections(text, path), {}
    for listener in listeners:
        for entry in by_name.get(f"{listener}.KafkaServer") or by_name.get("KafkaServer", []):
            for mechanism in _MECHANISMS.get(entry.split()[0], ()):
                found[f"{listener_prefix(listener, mechanism)}sasl.jaas.config"] = entry
    return found


def plain_entry(options: Mapping[str, str]) -> str:
    def quoted(text: str) -> str:
        return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'

    pairs = " ".join(f"{quoted(name)}={quoted(value)}" for name, value in options.items())
    return f"{_PLAIN_MODULE} required {pairs};"
