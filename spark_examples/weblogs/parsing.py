"""From Kafka records to typed columns, in Spark SQL. No line can raise, in ANSI mode or out of it.

A line that cannot be used gets a `reason`. Otherwise that column is null.
"""

import logging

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_examples.weblogs import contract, fields, times
from spark_examples.weblogs.fields import extract, field, field_sql, given, starts_with
from spark_examples.weblogs.formats.dialect import Dialect
from spark_examples.weblogs.formats.keyed import FIELDS
from spark_examples.weblogs.latency import with_latency

__all__ = ["Dialect", "parse", "warn_of_absent_keys"]

log = logging.getLogger(__name__)

_SAMPLE_LINES = 1000
_ADDRESS = r"(?:\d{1,3}(?:\.\d{1,3}){3}|[\da-fA-F]*+:[\da-fA-F]*+:[\da-fA-F:.]*+)"
_METHOD = "[A-Z][A-Z_-]*+"
_URL_START = r"^[a-z][a-z\d]*+://([^/?]*+)"


def parse(records: DataFrame, dialect: Dialect) -> DataFrame:
    lines = records.select(
        "partition",
        "offset",
        sql.col("timestamp").alias("shipped_at"),
        # Any regular expression replaces bytes that are not UTF-8, which a cast alone keeps.
        sql.regexp_replace(sql.col("key").cast("string"), "^\ufeff", "").alias("source"),
        sql.coalesce(sql.col("value").cast("string"), sql.lit("")).alias("line"),
        _header(records, contract.LINE_NUMBER_HEADER).alias("line_number"),
        _header(records, contract.W3C_FIELDS_HEADER).alias("w3c_fields"),
    )
    timed = fields.with_parts(lines, dialect).withColumns(
        {
            "event_time": times.event_time(dialect.time_zone),
            "requested": extract(
                field("request"), rf"^(?:{_METHOD} |(?=/))(\S++(?= HTTP/\S++$)|.+?)(?: HTTP/\S++)?$"
            ),
            "status": _whole_number("status", "SMALLINT"),
            "bytes": sql.when(field("bytes") == "-", 0).otherwise(_whole_number("bytes", "BIGINT")),
            "forwarded_for": _forwarded_for(),
        }
    )
    return with_latency(timed.withColumn("target", _target()), dialect).select(
        "event_time",
        _client().alias("client"),
        given("user").alias("user"),
        sql.coalesce(given("method"), extract(field("request"), rf"^({_METHOD}) \S")).alias(
            "method"
        ),
        sql.substring_index("target", "?", 1).alias("path"),
        _query().alias("query"),
        *("status", "bytes", "latency_ms"),
        _unescaped(given("referer")).alias("referer"),
        _unescaped(given("user_agent")).alias("user_agent"),
        *("source", "partition", "offset", "shipped_at"),
        _host().alias("host"),
        "forwarded_for",
        fields.format_name().alias("format"),
        _extra(dialect).alias("extra"),
        sql.expr("try_cast(line_number AS BIGINT)").alias("line_number"),
        "line",
        _reason().alias("reason"),
    )


def warn_of_absent_keys(parsed: DataFrame, dialect: Dialect) -> bool:
    """A mistyped --json-key would only leave its field null. False if there is no line to check."""
    if not dialect.json_keys:
        return True
    if not (sample := parsed.select("line").limit(_SAMPLE_LINES)).first():
        return False
    for key in fields.absent_json_keys(sample, dialect):
        log.warning(
            "--json-key: none of the first %s lines has the key %r", f"{_SAMPLE_LINES:,}", key
        )
    return True


def _header(records: DataFrame, name: str) -> Column:
    if "headers" not in records.columns:
        return sql.lit(None).cast("string")
    return sql.expr(f"string(get(headers.value, int(array_position(headers.key, '{name}')) - 1))")


def _whole_number(name: str, kind: str) -> Column:
    """JSON has one kind of number, and some writers give 200.0."""
    text = field_sql(name)
    digits = f"IF(keyed IS NULL, {text}, regexp_replace({text}, r'\\.0+$', ''))"
    return sql.expr(f"try_cast({digits} AS {kind})")


def _url() -> Column:
    """The path as a field of its own, unless the request has a better one."""
    return sql.coalesce(given("target"), sql.when(sql.col("requested").isNull(), given("path")))


def _target() -> Column:
    local = sql.regexp_replace(sql.regexp_replace(_url(), _URL_START, ""), r"^(?=\?|$)", "/")
    return _unescaped(sql.coalesce(local, "requested"))


def _query() -> Column:
    target, apart = sql.col("target"), sql.when(sql.col("requested").isNull(), given("query"))
    within = sql.when(target.contains("?"), extract(target, r"(?s)\?(.+)"))
    return sql.coalesce(within, extract(apart, r"(?s)^\??+(.+)"))


def _host() -> Column:
    named = sql.coalesce(given("host"), extract(_url(), _URL_START))
    return sql.lower(sql.regexp_replace(named, r"^([^:]*+|\[.*\]):\d*+-?$", "$1"))


def _client() -> Column:
    """The peer, where the log has it. Anyone can send an X-Forwarded-For."""
    peer = sql.regexp_replace(given("client_and_port"), r"^\[|\]?:\d++$", "")
    return sql.substring_index(sql.coalesce(given("client"), peer, "forwarded_for"), ",", 1)


def _forwarded_for() -> Column:
    client, trailing = field("client"), field("trailing")
    quoted = extract(trailing, rf'\s"({_ADDRESS}(?:, ?{_ADDRESS})*+)"(?!\S)')
    return sql.coalesce(
        given("forwarded_for"),
        sql.when(client.contains(","), client),
        sql.when(trailing.contains('"'), quoted),
    )


def _extra(dialect: Dialect) -> Column:
    """All that is in no column, so that a misreading can be repaired from Parquet."""
    doubtful = {"path", "query", "latency", "end_time"}
    timing = {name for name in FIELDS if name.startswith(("latency_", "time_taken"))}
    read = sql.array(
        *(field(name) for name in FIELDS if name not in doubtful | timing),
        *(sql.when(sql.col("latency_ms").isNotNull(), field(name)) for name in sorted(timing)),
        _url(),
    )
    known = sql.lit(fields.known_keys(dialect))

    def is_unread(key: Column, value: Column) -> Column:
        is_read = sql.array_contains(known, sql.lower(key)) & sql.array_contains(read, value)
        return ~value.isin("", "-") & ~is_read.eqNullSafe(True)

    text = field_sql("trailing")
    trailing = sql.expr(f"IF({text} IS NULL, map(), map('trailing', substr({text}, 2)))")
    named = sql.coalesce(fields.other_values(), "keyed")
    rest = sql.map_concat(sql.map_filter(named, is_unread), trailing)
    return sql.when(named.isNull(), trailing).otherwise(rest)


def _reason() -> Column:
    is_known = sql.col("parts").isNotNull()
    has_request = _url().isNotNull() | ~field("request").startswith("{")
    checks = {
        f"longer than {contract.MAX_LINE_BYTES} bytes": (
            sql.octet_length("line") <= contract.MAX_LINE_BYTES
        ),
        contract.BLANK: is_known | sql.col("text").rlike(r"[^\s\uFEFF]"),
        "lines that end in CR alone: convert them to LF": (
            is_known | ~sql.col("text").rlike(r"\S[ \t]*+\r[^\s\x00-\x1F\uFFFD]")
        ),
        contract.COMMENT: ~starts_with("text", "#"),
        "the start of a line that Docker split at 16 KB": is_known | ~_is_split_by_docker(),
        "not one JSON object": is_known | ~starts_with("text", "{"),
        "not the fields that #Fields names": is_known | sql.col("w3c_fields").isNull(),
        "in no known format: give --log-format": is_known,
        "no time": field("time").isNotNull(),
        "time without a zone: give --time-zone": (
            sql.col("event_time").isNotNull() | ~times.lacks_a_zone()
        ),
        "bad time": sql.expr("event_time BETWEEN TIMESTAMP'1990-01-01' AND TIMESTAMP'2200-01-01'"),
        "no request or path": sql.col("keyed").isNull() | has_request,
        "no status: the server logged a dash": (
            sql.col("status").isNotNull() | ~field("status").eqNullSafe("-")
        ),
        "bad status": sql.col("status").between(0, 999),
        "bad size": field("bytes").isNull() | (sql.col("bytes") >= 0),
    }
    return sql.coalesce(
        *(sql.when(~holds.eqNullSafe(True), reason) for reason, holds in checks.items())
    )


def _is_split_by_docker() -> Column:
    """Only the last piece ends in a newline."""
    is_cut = "octet_length(outer['log']) >= 16384 AND NOT endswith(outer['log'], '\\n')"
    return sql.expr(is_cut).eqNullSafe(True)


def _unescaped(text: Column) -> Column:
    r"""Apache writes \" and \\, and nginx \x22 and \x5C. Other escapes stay as they were logged."""
    plain = text
    for escape, meaning in ((r"\\", r"\x5C"), (r"\"", '"'), (r"\x22", '"'), (r"\x5C", "\\")):
        plain = sql.replace(plain, sql.lit(escape), sql.lit(meaning))
    return sql.when(sql.col("keyed").isNull() & text.contains("\\"), plain).otherwise(text)
