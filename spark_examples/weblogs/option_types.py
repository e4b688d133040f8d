"""Values on the command line. Each is refused with an example of a good one."""

import re
from argparse import ArgumentTypeError
from datetime import datetime, timedelta
from pathlib import Path
from zoneinfo import available_timezones

import javaproperties

from spark_examples.weblogs.formats.dialect import MAPPABLE
from spark_examples.weblogs.formats.log_format import TextFormat, compile_format

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}


def duration(text: str) -> timedelta:
    if not (parts := re.fullmatch(r"([1-9]\d{0,3})([smhd])", text)):
        raise ArgumentTypeError(f"expected a duration such as 30s, 10m, 2h or 1d, not {text!r}")
    return timedelta(**{_UNITS[parts[2]]: int(parts[1])})


def whole_number(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"expected a whole number, not {text!r}")
    return int(text)


def positive_number(text: str) -> int:
    if not (number := whole_number(text)):
        raise ArgumentTypeError("expected at least 1")
    return number


def share(text: str) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?%", text) or float(text[:-1]) > 100:
        raise ArgumentTypeError(f"expected a share from 0% to 100%, such as 2.5%, not {text!r}")
    return float(text[:-1]) / 100


def log_format(text: str) -> TextFormat:
    try:
        return compile_format(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def json_key(text: str) -> tuple[str, str]:
    name, _, key = map(str.strip, text.partition("="))
    if name.lower() not in MAPPABLE or not key:
        fields = ", ".join(MAPPABLE)
        raise ArgumentTypeError(f"expected FIELD=KEY, not {text!r}; the fields are {fields}")
    if "." in key and re.search(r"['*?]", key):
        raise ArgumentTypeError(f"a key with a dot cannot have ', * or ? in it, as {key!r} does")
    return MAPPABLE[name.lower()], key


def moment(text: str) -> datetime:
    try:
        if (parsed := datetime.fromisoformat(text)).tzinfo:
            return parsed
    except ValueError:
        pass
    raise ArgumentTypeError(f"expected a time with its zone, as 2026-01-31T00:00Z, not {text!r}")


def time_zone(text: str) -> str:
    if text not in available_timezones():
        raise ArgumentTypeError(f"expected a zone such as UTC or Europe/Paris, not {text!r}")
    return text


def offset_range(text: str) -> tuple[int, range]:
    parts = re.fullmatch(r"(\d+):(\d+)-(\d+)", text)
    if not parts or int(parts[2]) > int(parts[3]):
        raise ArgumentTypeError(f"expected PARTITION:FROM-TO, such as 0:1000-2000, not {text!r}")
    return int(parts[1]), range(int(parts[2]), int(parts[3]))


def pipeline_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", text):
        raise ArgumentTypeError(f"expected letters, digits and . _ - as for a topic, not {text!r}")
    return text


def chart_path(text: str) -> Path:
    if Path(text).suffix not in (".png", ".svg", ".pdf"):
        raise ArgumentTypeError(f"expected a name that ends in .png, .svg or .pdf, not {text!r}")
    return Path(text)


def location(text: str) -> str:
    """A URI for Spark to resolve, or an absolute path, since executors run elsewhere."""
    return text.rstrip("/") if "://" in text else str(Path(text).absolute())


def properties(path: str) -> dict[str, str]:
    try:
        return javaproperties.loads(Path(path).read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise ArgumentTypeError(str(error)) from None
