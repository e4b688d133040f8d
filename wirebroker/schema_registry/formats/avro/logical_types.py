"""Avro's logical types as JSON text: decimals, UUIDs, dates and times."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal, InvalidOperation
from typing import Any
from uuid import UUID

# The parser gets `logicalType` under this name, or it would warn of unknown ones.
PROPERTY = "wirebroker.logicalType"

_EPOCH = datetime(1970, 1, 1)
_MILLISECOND, _MICROSECOND = timedelta(milliseconds=1), timedelta(microseconds=1)
_UNITS = {
    ("date", "int"): timedelta(days=1),
    ("time-millis", "int"): _MILLISECOND,
    ("time-micros", "long"): _MICROSECOND,
    ("timestamp-millis", "long"): _MILLISECOND,
    ("timestamp-micros", "long"): _MICROSECOND,
    ("local-timestamp-millis", "long"): _MILLISECOND,
    ("local-timestamp-micros", "long"): _MICROSECOND,
}
_MAX_DIGITS = 1000


def logical_type(schema: Any) -> str | None:
    """None for one that is unknown or invalid, which the specification says to ignore."""
    if not isinstance(name := schema.props.get(PROPERTY), str):
        return None
    if name == "decimal" and schema.type in ("bytes", "fixed"):
        precision, scale = schema.props.get("precision"), schema.props.get("scale", 0)
        is_whole = type(precision) is int and type(scale) is int
        return name if is_whole and 0 <= scale <= precision <= _MAX_DIGITS else None
    is_uuid = name == "uuid" and schema.type == "fixed" and schema.size == 16
    return name if is_uuid or (name, schema.type) in _UNITS else None


def to_text(schema: Any, name: str, value: Any) -> str | None:
    """None for a value out of the type's range."""
    if name == "uuid":
        return str(UUID(bytes=value))
    if name == "decimal":
        if len(value) > _MAX_DIGITS:
            return None
        unscaled, scale = int.from_bytes(value, signed=True), schema.props.get("scale", 0)
        return format(Decimal(f"{unscaled}e-{scale}"), "f")
    unit = _UNITS[name, schema.type]
    try:
        moment: datetime = _EPOCH + value * unit
    except OverflowError:
        return None
    digits = "milliseconds" if unit == _MILLISECOND else "microseconds"
    if name == "date":
        return moment.date().isoformat()
    if name.startswith("time-"):
        return moment.time().isoformat(digits) if moment.date() == _EPOCH.date() else None
    return moment.isoformat(timespec=digits) + "Z" * name.startswith("timestamp")


def from_json(schema: Any, name: str, value: Any) -> Any:
    """The value of the underlying type. A `ValueError` completes a sentence about the field."""
    if name == "decimal" and type(value) in (str, int, Decimal):
        return _decimal(schema, value)
    if not isinstance(value, str):
        return value
    try:
        if name == "uuid":
            return UUID(value).bytes
        elapsed = _since_epoch(name, value)
    except (ValueError, OverflowError):
        example = to_text(schema, name, bytes(16) if name == "uuid" else 0)
        raise ValueError(f"must be a {name} such as {example}") from None
    count, rest = divmod(elapsed, _UNITS[name, schema.type])
    if rest:
        raise ValueError(f"is more precise than a {name}")
    return count


def _since_epoch(name: str, text: str) -> timedelta:
    if name == "date":
        moment = datetime.combine(date.fromisoformat(text), time())
    elif name.startswith("time-"):
        moment = datetime.combine(_EPOCH, time.fromisoformat(text))
    else:
        moment = datetime.fromisoformat(text)
    if (moment.tzinfo is not None) != name.startswith("timestamp"):
        raise ValueError
    return moment - _EPOCH.replace(tzinfo=moment.tzinfo and UTC)


def _decimal(schema: Any, value: str | int | Decimal) -> bytes:
    precision, scale = schema.props["precision"], schema.props.get("scale", 0)
    problem = f"must be a decimal of up to {precision} digits, {scale} of them after the point"
    try:
        number = Decimal(value)
    except InvalidOperation:
        raise ValueError(problem) from None
    if not number.is_finite() or abs(number.adjusted()) > _MAX_DIGITS:
        raise ValueError(problem)
    numerator, denominator = number.as_integer_ratio()
    unscaled, rest = divmod(numerator * 10**scale, denominator)
    least = max(unscaled, ~unscaled).bit_length() // 8 + 1
    size = schema.size if schema.type == "fixed" else least
    if rest or abs(unscaled) >= 10**precision or size < least:
        raise ValueError(problem)
    return int(unscaled).to_bytes(size, signed=True)
