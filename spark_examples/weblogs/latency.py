"""A line's latency, in milliseconds. A bare whole number could be anything, and is not guessed."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_examples.weblogs.fields import extract, field, field_sql
from spark_examples.weblogs.formats.dialect import Dialect
from spark_examples.weblogs.formats.log_format import ESCAPED
from spark_examples.weblogs.times import end_time

_MS_PER_UNIT = {"ns": 1e-6, "us": 1e-3, "µs": 1e-3, "ms": 1.0, "s": 1000.0}
_UNIT = f"(?:{'|'.join(_MS_PER_UNIT)})"
_NUMBER = r"\d++(?:\.\d++)?+"
# nginx's $request_time always has three decimals. So has $msec, but it has ten digits too.
_SURE = rf"(\d{{1,6}}+\.\d{{3}}|(?:(?:\d++h)?+\d++m(?=\d))?+{_NUMBER}{_UNIT})"


def with_latency(timed: DataFrame, dialect: Dialect) -> DataFrame:
    """Adds `latency_ms`. A unit after the number comes before the field's own."""
    told = sql.lit(_MS_PER_UNIT.get(dialect.latency_unit or "")).cast("double")
    text = sql.col("amount.text")
    units = sql.create_map(*(sql.lit(each) for pair in _MS_PER_UNIT.items() for each in pair))
    choices = [
        sql.expr("try_cast(amount.text AS DOUBLE) * amount.ms_per_unit"),
        extract(text, f"^({_NUMBER}) ?{_UNIT}$").cast("double")
        * sql.try_element_at(units, extract(text, f"({_UNIT})$")),
        _with_minutes(text),
    ]
    if dialect.latency_unit:
        choices.append(extract(field("trailing"), r"\s(\d++)$").cast("double") * told)
    found = sql.coalesce(*choices)  # Spark computes it once, since the condition names it twice.
    rounded = sql.when((found >= 0) & (found <= 1e9), sql.rint(found * 1000) / 1000)
    return timed.withColumn("amount", _amount(dialect, told)).withColumn("latency_ms", rounded)


def _with_minutes(text: Column) -> Column:
    """From a minute on, Go writes a duration as 1m30.5s or 2h0m0s."""
    pattern = rf"^(?:(\d++)h)?+(\d++)m({_NUMBER})s$"
    hours, minutes, seconds = (
        sql.concat(sql.lit("0"), sql.regexp_extract(text, pattern, group)).cast("double")
        for group in (1, 2, 3)
    )
    return sql.when(text.rlike(pattern), ((hours * 60 + minutes) * 60 + seconds) * 1000)


def _amount(dialect: Dialect, told: Column) -> Column:
    """The finest that the line has."""

    def pair(text: Column, ms_per_unit: Column | float) -> Column:
        return sql.struct(text.alias("text"), sql.lit(ms_per_unit).alias("ms_per_unit"))

    stated: list[tuple[Column, Column | float]] = [
        (_elapsed_ms(dialect), 1.0),
        *((field(f"latency_{unit}"), _MS_PER_UNIT[unit]) for unit in ("ns", "us", "ms", "s")),
        (_sum_of_stages(), 1000.0),
        (field("time_taken"), sql.when(field("time_taken").contains("."), 1000.0).otherwise(1.0)),
        (field("latency"), told),
    ]
    choices = (sql.when(text.isNotNull(), pair(text, unit)) for text, unit in stated)
    return sql.coalesce(*choices, pair(_in_trailing(), 1000.0))


def _in_trailing() -> Column:
    trailing = field("trailing")
    labelled = extract(trailing, rf'\s(?:rt|request_time)[=:]"?({_NUMBER}{_UNIT}?)')
    unquoted = sql.regexp_replace(trailing, f'"{ESCAPED}"', '""')
    return sql.coalesce(
        sql.when(trailing.contains("t"), labelled),
        extract(
            sql.when(trailing.contains('"'), unquoted).otherwise(trailing), rf"\s{_SURE}(?!\S)"
        ),
        extract(trailing, rf'\s"{_SURE}"(?!\S)'),
    )


def _elapsed_ms(dialect: Dialect) -> Column:
    """Times in whole seconds say too little."""
    micros = sql.unix_micros(end_time(dialect.time_zone)) - sql.unix_micros("event_time")
    is_fine = field("end_time").rlike(r"\.|^\d{13}")
    return sql.when(is_fine, (micros.cast("double") / 1000).cast("string"))


def _sum_of_stages() -> Column:
    """A load balancer gives -1 for a stage that did not end, and then the sum is not known."""
    stages = field_sql("latency_stages")
    total = " + ".join(f"try_cast(split_part({stages}, ' ', {n}) AS DOUBLE)" for n in (1, 2, 3))
    return sql.expr(f"IF(contains({stages}, '-'), '-', string({total}))")
