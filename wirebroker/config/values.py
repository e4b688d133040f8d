"""Parses, validates and renders config values, by the rules of Kafka's ConfigDef."""

import math
import re
from typing import Final

from wirebroker.config.definitions import ConfigDefinition

Value = bool | int | float | str | tuple[str, ...] | None

_BITS: Final = {"SHORT": 16, "INT": 32, "LONG": 64}
_JAVA_BLANKS: Final = "".join(map(chr, range(33)))
_DURATION: Final = r"(?i)P(?=.)(\d+D)?(T(?=.)(\d+H)?(\d+M)?(\d+([.,]\d{0,9})?S)?)?"


class SettingError(Exception):
    """An invalid setting. The message is one line that names it, the cause and the remedy."""

    def __init__(self, message: str, setting: str = "") -> None:
        super().__init__(message)
        self.setting = setting  # Empty unless the error is about exactly one setting.


def invalid_value(name: str, text: str, remedy: str) -> SettingError:
    shown = text if len(text) <= 200 else f"{text[:200]}..."
    return SettingError(f"Invalid value {shown!r} for {name}: {remedy}.", name)


def parse(definition: ConfigDefinition, text: str) -> Value:
    value = _convert(definition, text)
    remedy = _outside_limits(definition, value)
    if remedy:
        raise invalid_value(definition.name, text, remedy)
    return value


def default_of(definition: ConfigDefinition) -> Value:
    return None if definition.default is None else _convert(definition, definition.default)


def render(value: Value) -> str | None:
    """The text that Kafka shows for a value."""
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case tuple():
            return ",".join(value)
        case float():
            return _render_double(value)
    return str(value)


def split_list(text: str) -> list[str]:
    text = text.strip(_JAVA_BLANKS)
    return [item.strip(_JAVA_BLANKS) for item in text.split(",")] if text else []


def non_empty_items(text: str) -> list[str]:
    """The non-empty items of a comma-separated list."""
    return [item for item in split_list(text) if item]


def without_empty_items(definition: ConfigDefinition | None, text: str) -> str:
    """Drop stray commas: Kafka 4.4 refuses them, but files and tools for Kafka 3 have them.

    A list of only commas is left to be refused, since an empty list has its own meaning.
    """
    if definition and definition.type == "LIST" and "" in split_list(text):
        return ",".join(non_empty_items(text)) or text
    return text


def _convert(definition: ConfigDefinition, text: str) -> Value:
    trimmed = text.strip(_JAVA_BLANKS)
    match definition.type:
        case "BOOLEAN":
            if trimmed.lower() not in ("true", "false"):
                raise invalid_value(definition.name, text, "use true or false")
            return trimmed.lower() == "true"
        case "SHORT" | "INT" | "LONG":
            bound = 2 ** (_BITS[definition.type] - 1)
            digits = re.fullmatch(r"([+-]?)0*(\d{1,19})", trimmed)
            if digits and -bound <= (number := int(digits[1] + digits[2])) < bound:
                return number
            remedy = f"use a whole number that fits in {_BITS[definition.type]} bits"
            raise invalid_value(definition.name, text, remedy)
        case "DOUBLE":
            # Java allows a suffix for the precision.
            decimal = r"[+-]?(Infinity|([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?[fFdD]?)"
            if not re.fullmatch(decimal, trimmed):
                raise invalid_value(definition.name, text, "use a decimal number")
            return float(trimmed.rstrip("fFdD"))
        case "LIST" if definition.limits[:1] in (("items",), ("some items",)):
            return tuple(dict.fromkeys(split_list(text)))
        case "LIST":
            return tuple(split_list(text))
    return trimmed


def _outside_limits(definition: ConfigDefinition, value: Value) -> str | None:
    """The remedy if the value is outside the definition's limits, else None."""
    match definition.limits, value:
        case ("range", int() | float() as least, None), int() | float() as number:
            if number < least:
                return f"use at least {least}"
        case ("range", int() | float() as least, int() | float() as most, *also), int() | float():
            if not least <= value <= most and value not in also:
                return f"use {least} to {most}" + "".join(f", or {each}" for each in also)
        case ("choice", *choices), str():
            if value not in choices:
                return f"use one of {', '.join(map(str, choices))}"
        case ("choice in any case", *choices), str():
            if value.upper() not in choices:
                return f"use one of {', '.join(map(str, choices)).lower()}"
        case ("one word",), str():
            if not re.fullmatch(r"[!-~]{1,200}", value):
                return "use 1 to 200 ASCII characters, without spaces"
        case ("not empty",), "":
            return "give a value, or leave the setting out"
        case ("some items", *_), ():
            return "give at least one item"
        case ("items" | "some items", *choices), tuple():
            if "" in value:
                return "remove the empty item from the list"
            if choices and any(item not in choices for item in value):
                return f"list only {', '.join(map(str, choices))}"
        case ("replicas",), tuple():
            pairs = re.fullmatch(r"(?:(?:[0-9]{1,10}:[0-9]{1,10})?,)*", ",".join(value) + ",")
            if not pairs and "".join(value) != "*":
                return "use * or a list of partition:broker pairs"
        case ("offset reset",), str():
            kind, _, duration = value.partition(":")
            by_duration = kind == "by_duration" and re.fullmatch(_DURATION, duration)
            if value not in ("earliest", "latest") and not by_duration:
                return "use earliest, latest or an ISO 8601 age such as by_duration:PT2H"
    return None


def _render_double(number: float) -> str:
    if math.isinf(number):
        return "Infinity" if number > 0 else "-Infinity"
    if number == 0 or 1e-3 <= abs(number) < 1e7:  # Where Java writes no exponent.
        return repr(number)
    candidates = (f"{number:.{places}E}" for places in range(1, 17))
    digits, _, exponent = next(text for text in candidates if float(text) == number).partition("E")
    return f"{digits}E{int(exponent)}"
