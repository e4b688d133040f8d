"""A line's time, in any of the spellings that servers use."""

from pyspark.sql import Column
from pyspark.sql import functions as sql

from spark_examples.weblogs.fields import field_sql

_ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?"
_LOCAL_TIME = _ISO_TIME.replace("-", "[-/]") + "$"  # Caddy's wall formats have slashes.
_TIME = f"coalesce(concat({field_sql('date')}, 'T', {field_sql('time')}, 'Z'), {field_sql('time')})"


def event_time(time_zone: str | None) -> Column:
    return _timestamp(_TIME, time_zone)


def end_time(time_zone: str | None) -> Column:
    return _timestamp(field_sql("end_time"), time_zone)


def lacks_a_zone() -> Column:
    return sql.expr(_TIME).rlike(_LOCAL_TIME)


def _timestamp(text_sql: str, time_zone: str | None) -> Column:
    text, epoch = sql.expr(text_sql), f"try_cast({text_sql} AS DECIMAL(26, 6))"
    # Since 1990, no number of seconds, ms, us or ns is in another's range.
    per_second = (
        f"CASE WHEN {epoch} < 1e11 THEN 1 WHEN {epoch} < 1e14 THEN 1000 "
        f"WHEN {epoch} < 1e17 THEN 1000000 ELSE 1000000000 END"
    )
    choices = (
        sql.when(
            text.rlike(r"^\d\d?/\w{3}/\d{4}:"),  # Even try_to_timestamp raises, at a long year.
            sql.try_to_timestamp(text, sql.lit("d/MMM/yyyy:HH:mm:ss Z")),
        )
        .when(
            text.rlike(_ISO_TIME + r"(?:Z|[+-]\d\d(?::?\d\d)?)$"),
            sql.expr(f"try_cast({text_sql} AS TIMESTAMP)"),
        )
        .when(
            text.rlike(r"^[\d.]{9,30}(?:E\d\d?)?$|^\d\.\d+E\d\d?$"),
            sql.expr(f"try_cast({epoch} / {per_second} AS TIMESTAMP)"),
        )
    )
    if time_zone:
        local = sql.concat(sql.translate(text, "/", "-"), sql.lit(" " + time_zone))
        choices = choices.when(text.rlike(_LOCAL_TIME), sql.try_to_timestamp(local))
    return choices
