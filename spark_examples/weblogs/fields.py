"""Finds each line's format, and takes the line apart into the fields of formats/keyed.py."""

from functools import reduce
from operator import or_

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_examples.weblogs.formats.dialect import Dialect
from spark_examples.weblogs.formats.keyed import (
    CASE_SENSITIVE_KEYS,
    ENCODED_FIELDS,
    FIELDS,
    KEYED_FORMATS,
    OTHER_JSON,
    KeyedFormat,
)
from spark_examples.weblogs.formats.log_format import TextFormat
from spark_examples.weblogs.formats.text import TEXT_FORMATS

# `parts` has the format's name, the fields, and then the names and the values of any others.
_FIRST_OTHER = 1 + len(FIELDS)


def with_parts(lines: DataFrame, dialect: Dialect) -> DataFrame:
    """To `line` and `w3c_fields`, adds these:

    text   the line, or the one inside it if it is from Docker
    keyed  its values by key, if it is JSON or W3C
    parts  what the functions below read; null if it is in no format
    """
    is_docker = sql.expr("outer['log'] IS NOT NULL AND outer['stream'] IS NOT NULL")
    whole = sql.when(is_docker, sql.col("outer")["log"]).otherwise(sql.col("line"))
    text = sql.when(whole.endswith("\n"), sql.regexp_replace(whole, r"\n\z", "")).otherwise(whole)
    inner = sql.when(is_docker, _json_object("text")).otherwise(sql.col("outer"))
    return (
        lines.withColumn("outer", _json_object("line"))
        .withColumn("text", text)
        .withColumn("keyed", sql.coalesce(inner, _w3c_values()))
        .withColumn("by_lower_key", sql.transform_keys("keyed", lambda key, _: sql.lower(key)))
        .withColumn("parts", _parts(dialect))
    )


def field_sql(name: str) -> str:
    """They stay in one array, since each step of a query copies each column."""
    return f"nullif(get(parts, {1 + FIELDS.index(name)}), '')"


def field(name: str) -> Column:
    return sql.expr(field_sql(name))


def given(name: str) -> Column:
    """Null for a dash too."""
    part = f"get(parts, {1 + FIELDS.index(name)})"
    return sql.expr(f"IF({part} IN ('', '-'), NULL, {part})")


def format_name() -> Column:
    return sql.get("parts", 0)


def other_values() -> Column:
    """What a text format has besides the fields, by name."""
    count = f"int((size(parts) - {_FIRST_OTHER}) / 2)"
    names, values = (f"slice(parts, {at}, {count})" for at in (_FIRST_OTHER + 1, f"-{count}"))
    return sql.expr(f"IF(size(parts) > {_FIRST_OTHER}, map_from_arrays({names}, {values}), NULL)")


def known_keys(dialect: Dialect) -> list[str]:
    """In lower case."""
    every = (dialect.with_json_keys(each.keys) for each in (*KEYED_FORMATS, OTHER_JSON))
    return sorted({key.lower() for keys in every for some in keys.values() for key in some})


def absent_json_keys(lines: DataFrame, dialect: Dialect) -> list[str]:
    """The user's keys that no JSON line in `line` has. Empty if none of the lines is JSON."""
    keys = sorted(set(dialect.json_keys.values()))
    split = with_parts(lines.withColumn("w3c_fields", sql.lit(None).cast("string")), dialect)
    counts = [sql.count(sql.expr(_value_of(key))) for key in keys]
    ((json_lines, *found),) = split.agg(sql.count("keyed"), *counts).collect()
    return [key for key, count in zip(keys, found, strict=True) if json_lines and not count]


def starts_with(name: str, character: str) -> Column:
    """After any byte-order mark and spaces. One character settles it for nearly every line."""
    may = sql.substring(name, 1, 1).isin(character, " ", "\t", "\r", "\ufeff")
    return may & sql.col(name).rlike(rf"^\uFEFF?\s*+\{character}")


def extract(text: Column | str, pattern: str) -> Column:
    """The first group, or null."""
    return sql.get(sql.regexp_extract_all(text, sql.lit(pattern), 1), 0)


def _json_object(name: str) -> Column:
    # Within brackets, since from_json ignores whatever follows a complete object.
    listed = sql.concat(sql.lit("["), sql.regexp_replace(name, "^\ufeff", ""), sql.lit("]"))
    objects = sql.from_json(listed, "array<map<string, string>>")
    return sql.when(starts_with(name, "{"), sql.get(_if_size_is(objects, 1), 0))


def _w3c_values() -> Column:
    """CloudFront puts tabs between values. Others put spaces, and may quote a value."""
    text, names = sql.col("text"), sql.split("w3c_fields", " ")
    unpadded = sql.regexp_replace(text, r"^\uFEFF|\r\z", "")
    spaced = sql.regexp_extract_all(unpadded, sql.lit(r'"(?:[^"]|"")*+"(?!\S)|\S++'), 0)
    values = sql.when(text.contains("\t"), sql.split(unpadded, "\t")).otherwise(
        sql.transform(spaced, lambda value: sql.regexp_replace(value, '^"|"$|(")"', "$1"))
    )
    fitting = _if_size_is(values, sql.size(names))
    return sql.when(sql.col("w3c_fields").isNotNull(), sql.map_from_arrays(names, fitting))


def _parts(dialect: Dialect) -> Column:
    by_key = _keyed_parts(OTHER_JSON, dialect)
    for each in reversed(KEYED_FORMATS):
        by_key = sql.when(_is_in(each), _keyed_parts(each, dialect)).otherwise(by_key)
    is_text = ~starts_with("text", "{") & sql.col("w3c_fields").isNull()
    by_place = sql.when(is_text, _split(TEXT_FORMATS))
    tried = [_split(dialect.log_formats)] if dialect.log_formats else []
    return sql.coalesce(*tried, sql.when(sql.col("keyed").isNotNull(), by_key), by_place)


def _split(formats: tuple[TextFormat, ...]) -> Column:
    return sql.when(~sql.col("text").contains("\n"), sql.coalesce(*map(_text_parts, formats)))


def _text_parts(form: TextFormat) -> Column:
    """One match for all the fields, where regexp_extract would make one for each."""
    others = form.other_groups()
    parts = [
        form.name,
        *(_references(form, name) for name in FIELDS),
        *others,
        *(f"${group}" for group in others.values()),
    ]
    pattern = rf"(?s)\A\uFEFF?\s*+{form.pattern}\s*+\z"
    pieces = sql.split(sql.regexp_replace("text", pattern, "\n".join(parts)), "\n")
    return _if_size_is(pieces, len(parts))  # A line that does not match stays in one piece.


def _if_size_is(array: Column, size: Column | int) -> Column:
    """Or else null. Within a condition, CASE would compute the array twice."""
    return sql.get(sql.filter(sql.array(array), lambda each: sql.size(each) == size), 0)


def _references(form: TextFormat, name: str) -> str:
    between = " " if name == "latency_stages" else ""  # Of a site's two places, one is empty.
    return between.join(f"${group}" for group in form.groups_of(name))


def _is_in(form: KeyedFormat) -> Column:
    def has_any(keys: tuple[str, ...]) -> Column:
        return reduce(or_, (sql.expr(_value_of(key)).isNotNull() for key in keys))

    has_status = has_any(form.keys["status"])
    return has_status & has_any(form.marks) if form.marks else has_status


def _keyed_parts(form: KeyedFormat, dialect: Dialect) -> Column:
    keys, parts = dialect.with_json_keys(form.keys), [_literal(form.name)]
    for name in FIELDS:
        values = "".join(f"nullif({_value_of(key)}, ''), " for key in keys.get(name, ()))
        part = f"coalesce({values}'')"
        if name in form.shapes and name not in dialect.json_keys:
            part = f"IF({part} RLIKE {_literal(form.shapes[name])}, {part}, '')"
        if form.encoded and name in ENCODED_FIELDS:
            part = _decoded(part, form.encoded)
        if name == "user_agent" and form.space != " ":
            part = f"replace({part}, {_literal(form.space)}, ' ')"
        parts.append(part)
    return sql.expr(f"array({', '.join(parts)})")


def _decoded(text: str, encoded: str) -> str:
    """Any other % and any + stay. url_decode would raise at the one, and make the other a space."""
    other = _literal(f"(?i)%(?!{encoded})")
    return f"url_decode(replace(regexp_replace({text}, {other}, '%25'), '+', '%2B'))"


def _value_of(key: str) -> str:
    """As SQL, since each call on a Column is a round trip to the JVM."""
    if key in CASE_SENSITIVE_KEYS:
        return f"keyed[{_literal(key)}]"
    whole, (outer, *steps) = f"by_lower_key[{_literal(key.lower())}]", key.split(".")
    if not steps:
        return whole
    path = "$" + "".join(f"[{step}]" if step.isdecimal() else f"['{step}']" for step in steps)
    nested = f"by_lower_key[{_literal(outer.lower())}]"
    is_nested = f"left({nested}, 1) IN ('{{', '[')"
    return f"coalesce({whole}, IF({is_nested}, get_json_object({nested}, {_literal(path)}), NULL))"


def _literal(text: str) -> str:
    """In hexadecimal, so that neither SQL nor Spark's ${variables} can act on a user's key."""
    return f"string(X'{text.encode().hex()}')"
