"""From Kafka records to typed columns, in Spark SQL. No line can raise, in ANSI mode or out of it.

A line that cannot be used gets a `reason`. Otherwise that column is null.
"""

from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql
from pyspark.sql.types import ArrayType, StringType, StructField, StructType

from spark_examples.weblogs.contract import MAX_LINE_BYTES, TIME_KEYS

# Possessive, since Java's plain (a|b)* recurses for each character, and overflows the stack.
_ESCAPED = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
_QUOTED = f'"({_ESCAPED})"'
_TEXT_LINE = (
    r"\uFEFF?\s*+(?:[^\s:]++:\d++ )?"  # Apache's vhost_combined starts with the site.
    r"([!-~&&[^,]]++)(?:, ?[^\s,]++)*+ "  # X-Forwarded-For lists proxies after the client.
    # A user may have spaces only after the usual dash, or any prefix would pass for these fields.
    r'(?:- |\S++ (?=\S++ \[))([^\["]+|"") \[([^\]]*+)\] '
    rf"{_QUOTED} (\S++) (\S++)(?: {_QUOTED} {_QUOTED})?+"
    # Any more fields, but not the time of a second line that has run into this one.
    rf'(?!.*\[\d\d/\w\w\w/\d{{4}}:)((?:[ \t]++(?:[^\s"]|"{_ESCAPED}")++)*+)\s*+'
)
_TEXT_FIELDS = ("client", "user", "time", "request", "status", "size", "referer", "agent", "extra")
_JSON_KEYS = {
    "client": ("remote_addr", "client_ip", "remote_ip", "client", "ip"),
    "user": ("remote_user", "user"),
    "time": TIME_KEYS,
    "request": ("request",),
    "method": ("request_method", "method"),
    "target": ("request_uri", "uri", "path", "url"),
    "status": ("status", "status_code"),
    "size": ("body_bytes_sent", "bytes_sent", "bytes", "size"),
    "referer": ("http_referer", "referer", "referrer"),
    "agent": ("http_user_agent", "user_agent", "agent"),
    "seconds": ("request_time",),
    "millis": ("latency_ms", "duration_ms"),
}
_JSON_SCHEMA = StructType(
    [StructField(key, StringType()) for keys in _JSON_KEYS.values() for key in keys]
)
_ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?"
_MS_PER_UNIT = {"s": 1000.0, "ms": 1.0, "us": 0.001}


@dataclass(frozen=True)
class Dialect:
    """What a line does not say of itself."""

    time_zone: str | None = None  # Of a JSON time that names none.
    latency_unit: str | None = None  # Of a whole number at the end of a text line.


def parse(records: DataFrame, dialect: Dialect) -> DataFrame:
    lines = records.select(
        "partition",
        "offset",
        sql.col("timestamp").alias("shipped_at"),
        # Any regular expression replaces bytes that are not UTF-8, which a cast alone keeps.
        sql.regexp_replace(sql.col("key").cast("string"), "^\ufeff", "").alias("source"),
        sql.coalesce(sql.col("value").cast("string"), sql.lit("")).alias("line"),
    )
    lines = _once(lines, is_json=sql.col("line").rlike(r"^\uFEFF?\s*+\{"))
    split = _once(lines, json=_json_object(), text=_text_fields())
    fields = split.withColumns({name: _field(name) for name in (*_JSON_KEYS, "extra")})
    timed = _once(_with_time_text(fields, dialect), event_time=_event_time())
    typed = _with_latency(timed, dialect).withColumns(
        {
            "status": sql.expr("try_cast(status AS SMALLINT)"),
            "bytes": sql.expr("CASE size WHEN '-' THEN 0 ELSE try_cast(size AS BIGINT) END"),
            "method": sql.coalesce("method", _extract("request", r"^([A-Z_-]++) \S")),
            "target": _unescaped(
                sql.coalesce("target", _extract("request", r"^[A-Z_-]++ (.+?)(?: HTTP/\S++)?$"))
            ),
        }
    )
    return typed.select(
        "event_time",
        _unless_dash(sql.col("client")).alias("client"),
        _unless_dash(sql.col("user")).alias("user"),
        "method",
        sql.substring_index("target", "?", 1).alias("path"),
        _extract("target", r"(?s)^[^?]*+\?(.*)").alias("query"),
        "status",
        "bytes",
        "latency_ms",
        _unescaped(_unless_dash(sql.col("referer"))).alias("referer"),
        _unescaped(_unless_dash(sql.col("agent"))).alias("user_agent"),
        *("source", "partition", "offset", "shipped_at", "line"),
        _reason().alias("reason"),
    )


def _once(frame: DataFrame, **columns: Column) -> DataFrame:
    """Like withColumns, but the optimiser cannot copy these into each filter that uses them."""
    row = sql.struct(*(column.alias(name) for name, column in columns.items()))
    return frame.select("*", sql.inline(sql.array(row)))


def _json_object() -> Column:
    # Within brackets, since from_json ignores whatever follows a complete object.
    listed = sql.concat(sql.lit("["), sql.regexp_replace("line", "^\ufeff", ""), sql.lit("]"))
    return sql.when(sql.col("is_json"), sql.from_json(listed, ArrayType(_JSON_SCHEMA)))


def _text_fields() -> Column:
    """One match for all the fields, where regexp_extract would make one for each."""
    groups = "\n".join(f"${number}" for number in range(1, len(_TEXT_FIELDS) + 1))
    joined = sql.regexp_replace("line", rf"(?s)\A(?:{_TEXT_LINE}\z|.*+)", groups)
    return sql.when(~sql.col("is_json"), sql.split(joined, "\n"))


def _field(name: str) -> Column:
    places = [sql.get("json", 0)[key] for key in _JSON_KEYS.get(name, ())]
    if name in ("status", "size"):  # JSON has one kind of number, and some writers give 200.0.
        places = [sql.regexp_replace(place, r"\.0+$", "") for place in places]
    if name in _TEXT_FIELDS:
        places.insert(0, sql.get("text", _TEXT_FIELDS.index(name)))
    return sql.coalesce(*(sql.when(place != "", place) for place in places))


def _with_time_text(fields: DataFrame, dialect: Dialect) -> DataFrame:
    time = sql.col("time")
    zoned = sql.when(time.rlike(_ISO_TIME + r"(?:Z|[+-]\d\d(?::?\d\d)?)$"), time)
    if dialect.time_zone:
        local = sql.concat(time, sql.lit(" " + dialect.time_zone))
        zoned = zoned.when(time.rlike(_ISO_TIME + "$"), local)
    number = sql.when(time.rlike(r"^[\d.]{9,30}(?:E\d\d?)?$|^\d\.\d+E\d\d?$"), time)
    return fields.withColumns({"iso_time": zoned, "epoch": number})


def _event_time() -> Column:
    epoch = "try_cast(epoch AS DECIMAL(20, 6))"
    return sql.when(
        # Even try_to_timestamp raises, at a year of many digits.
        sql.col("time").rlike(r"^\d\d?/\w{3}/\d{4}:"),
        sql.try_to_timestamp("time", sql.lit("d/MMM/yyyy:HH:mm:ss Z")),
    ).otherwise(
        sql.coalesce(
            sql.expr("try_cast(iso_time AS TIMESTAMP)"),
            sql.expr(f"try_cast(IF({epoch} < 1e11, {epoch}, {epoch} / 1000) AS TIMESTAMP)"),
        )
    )


def _with_latency(fields: DataFrame, dialect: Dialect) -> DataFrame:
    """nginx's $request_time always has three decimals. A whole number could be anything."""
    unquoted = sql.regexp_replace("extra", _QUOTED, '""')
    labelled = _extract("extra", r'\s(?:rt|request_time)[=:]"?(\d++(?:\.\d++)?)')
    bare = _extract(unquoted, r"\s(\d++\.\d{3})(?!\S)")
    texts = fields.withColumns(
        {
            "seconds": sql.coalesce("seconds", labelled, bare),
            "whole": _extract("extra", r"\s(\d++)$"),
        }
    )
    choices = [
        sql.expr("try_cast(seconds AS DOUBLE)") * 1000,
        sql.expr("try_cast(millis AS DOUBLE)"),
    ]
    if dialect.latency_unit:
        choices.append(sql.expr("try_cast(whole AS DOUBLE)") * _MS_PER_UNIT[dialect.latency_unit])
    latency = sql.col("latency_ms")
    return texts.withColumn("latency_ms", sql.coalesce(*choices)).withColumn(
        "latency_ms", sql.when(latency.between(0, 1e9), sql.rint(latency * 1000) / 1000)
    )


def _reason() -> Column:
    is_json, time, request = sql.col("is_json"), sql.col("time"), sql.col("request")
    is_text = (sql.size("text") == len(_TEXT_FIELDS)) & sql.col("client").isNotNull()
    has_request = sql.col("target").isNotNull() | ~request.startswith("{")
    checks = {
        f"longer than {MAX_LINE_BYTES} bytes": sql.octet_length("line") <= MAX_LINE_BYTES,
        "blank line": sql.col("line").rlike(r"[^\s\uFEFF]"),
        "not one JSON object": ~is_json | (sql.size("json") == 1),
        "not in common, combined or JSON format": is_json | is_text,
        "no time": time.isNotNull(),
        "time without a zone: give --time-zone": (
            sql.col("event_time").isNotNull() | ~time.rlike(_ISO_TIME + "$")
        ),
        "bad time": sql.expr("event_time BETWEEN TIMESTAMP'1990-01-01' AND TIMESTAMP'2200-01-01'"),
        "no request or path": ~is_json | has_request,
        "bad status": sql.col("status").between(0, 999),
        "bad size": sql.col("size").isNull() | (sql.col("bytes") >= 0),
    }
    return sql.coalesce(
        *(sql.when(~holds.eqNullSafe(True), reason) for reason, holds in checks.items())
    )


def _extract(text: Column | str, pattern: str) -> Column:
    """The first group, or null."""
    return sql.nullif(sql.regexp_extract(text, pattern, 1), sql.lit(""))


def _unless_dash(text: Column) -> Column:
    return sql.when(text != "-", text)


def _unescaped(text: Column) -> Column:
    r"""Apache writes \" and \\, and nginx \x22 and \x5C. Other escapes stay as they were logged."""
    plain = text
    for escape, meaning in ((r"\\", r"\x5C"), (r"\"", '"'), (r"\x22", '"'), (r"\x5C", "\\")):
        plain = sql.replace(plain, sql.lit(escape), sql.lit(meaning))
    return sql.when(~sql.col("is_json") & text.contains("\\"), plain).otherwise(text)
