"""Turns an nginx log_format or an Apache LogFormat into a regular expression for Spark."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from spark_examples.weblogs.formats.keyed import FIELDS, OTHER_JSON

OWN_FORMAT = "log-format"  # The name of one that the user gives.

# All are possessive: Java's plain (a|b)* recurses for each character, and overflows the stack.
ESCAPED = r'[^"\\]*+(?:\\.[^"\\]*+)*+'
TRAILING = rf'((?:[ \t]++(?:[^\s"]|"{ESCAPED}")++)*+)'
_WORDS = r"(?:\s*+\S++)*+"
_LIST = r"[^\s,]*+(?:(?:, | : |,)[^\s,]++)*+"
# Those with a shape of their own, which may hold a space or have no separator after it.
_SHAPES = {
    "time_local": r"\S++ [+-]\d{4}",
    "time_iso8601": r"\d{4}-\d\d-\d\d[T ][\d:.]++(?:Z|[+-][\d:]++)?+",
    "is_args": r"\??+",
}
_BEFORE_A_VARIABLE = {
    "uri": r'[^\s?"]*+',
    **dict.fromkeys(("host", "http_host", "server_name"), r'[^\s/"]*+'),
    "server_port": r"\d++",
}
_BEFORE_A_SPACE = {
    "request": r"[A-Z_-]++ \S++ HTTP/[\d.]++|\S*+",
    "http_x_forwarded_for": _LIST,
    **{
        f"upstream_{name}": _LIST
        for name in ("addr", "status", "response_time", "response_length", "connect_time")
    },
    "upstream_header_time": _LIST,
}

_NGINX_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|(\w+))", re.ASCII)
_APACHE_VARIABLE = re.compile(r"%[<>!\d,]*(?:\{([^}]*)\})?[<>]?(\^\w\w|[A-Za-z%])")
_APACHE_NAMES = {
    "a": "remote_addr",
    "h": "remote_addr",
    "A": "server_addr",
    "l": "ident",
    "u": "remote_user",
    "r": "request",
    "m": "request_method",
    "U": "uri",
    "q": "args",
    "H": "server_protocol",
    "s": "status_code",  # The first status. That of %>s is the last, and comes before it.
    "b": "body_bytes_sent",
    "B": "body_bytes_sent",
    "O": "bytes_sent",
    "I": "request_length",
    "v": "server_name",
    "V": "host",
    "p": "server_port",
    "P": "pid",
    "f": "request_filename",
    "D": "latency_us",
}
_APACHE_PREFIXES = {"i": "http", "o": "sent_http", "C": "cookie", "e": "env", "n": "note"}
_APACHE_TIMES = {
    "sec|msec|usec": "msec",
    "%d/%b/%Y:(?:%H:%M:%S|%T) %z": "time_local",
    "(?:%Y-%m-%d|%F)[T ](?:%H:%M:%S|%T)(?:%z|Z)?": "time_iso8601",
}


@dataclass(frozen=True)
class TextFormat:
    name: str
    pattern: str  # For Java.
    variables: tuple[str, ...]  # One for each of its groups.

    def groups_of(self, field: str) -> list[int]:
        """The group that has the field, or those that it is made of."""
        keys = (*OTHER_JSON.keys.get(field, ()), field, *["site"] * (field == "host"))
        for key in keys:
            if groups := [n for n, name in enumerate(self.variables, 1) if name == key]:
                return groups if key in ("latency_stages", "site") else groups[:1]
        return []

    def other_groups(self) -> dict[str, int]:
        """By variable. A rewritten path is here too, since the request's comes first."""
        unread = {"path", "query"} if self.groups_of("request") + self.groups_of("target") else ()
        read = {n for field in FIELDS if field not in unread for n in self.groups_of(field)}
        numbered = enumerate(self.variables, 1)
        return {name: n for n, name in numbered if n not in read and name != "is_args"}


def compile_format(text: str, name: str = OWN_FORMAT, *, may_go_on: bool = False) -> TextFormat:
    """From the format alone, or its whole directive. Raises ValueError."""
    text = _without_directive(text.strip())
    parts = _nginx_parts(text) if _NGINX_VARIABLE.search(text) else _apache_parts(text)
    literals, variables = parts[::2], parts[1::2]
    if not variables:
        raise ValueError("it has neither nginx's variables, as $status, nor Apache's, as %>s")
    pattern = re.escape(literals[0])
    for index, variable in enumerate(variables):
        shape = _shape(variable, literals[index], literals[index + 1], variables[index + 1 :])
        pattern += f"({shape}){re.escape(literals[index + 1])}"
    if may_go_on:
        pattern, variables = pattern + TRAILING, [*variables, "trailing"]
    compiled = TextFormat(name, pattern, tuple(variables))
    _require_fields(compiled)
    return compiled


def _without_directive(text: str) -> str:
    if re.match(r"(?i)logformat\s", text):
        text = shlex.split(text.replace("\\\n", ""))[1]
    elif re.match(r"log_format\s", text):
        pieces = shlex.split(text.removesuffix(";"))[2:]
        text = "".join(piece for piece in pieces if not piece.startswith("escape="))
    elif text.startswith("'") or (text.startswith('"') and '\\"' in text):
        text = "".join(shlex.split(text.removesuffix(";")))
    return text.replace('\\"', '"').replace("\\t", "\t").removesuffix("\\n").strip(" ")


def _nginx_parts(text: str) -> list[str]:
    """Literal text and variables in turn, with literal text at both ends."""
    parts, start = list[str](), 0
    for found in _NGINX_VARIABLE.finditer(text):
        parts += text[start : found.start()], (found[1] or found[2]).lower()
        start = found.end()
    return [*parts, text[start:]]


def _apache_parts(text: str) -> list[str]:
    parts, start = [""], 0
    for found in _APACHE_VARIABLE.finditer(text):
        parts[-1] += text[start : found.start()]
        start, (argument, letter) = found.end(), found.groups("")
        if letter == "%":
            parts[-1] += "%"
        elif letter == "t" and (not argument or argument[0] + argument[-1] == "[]"):
            parts[-1] += "["
            parts += _apache_time(argument[1:-1]) if argument else "time_local", "]"
        elif found[0].endswith(">s"):
            parts += "status", ""
        else:
            parts += _apache_name(argument, letter), ""
    parts[-1] += text[start:]
    return parts


def _apache_name(argument: str, letter: str) -> str:
    if letter == "t":
        return _apache_time(argument)
    if letter == "T":
        if argument not in ("", "s", "ms", "us"):
            raise ValueError(f"%{{{argument}}}T has no unit: Apache's are s, ms and us")
        return f"latency_{argument or 's'}"
    if letter in _APACHE_NAMES:
        return _APACHE_NAMES[letter]
    name = f"{_APACHE_PREFIXES.get(letter, letter)}_{argument.lower()}".rstrip("_")
    return re.sub(r"\W", "_", name, flags=re.ASCII)


def _apache_time(spelling: str) -> str:
    for known, variable in _APACHE_TIMES.items():
        if re.fullmatch(f"(?:begin:|end:)?(?:{known})", spelling):
            return variable
    raise ValueError(
        f"the time %{{{spelling}}}t cannot be read: log %t, %{{msec}}t or %{{%Y-%m-%dT%T%z}}t"
    )


def _shape(variable: str, before: str, after: str, later: Sequence[str]) -> str:
    """A value runs up to the literal text after it."""
    if variable in _SHAPES:
        return _SHAPES[variable]
    if after.startswith('"'):
        return ESCAPED
    if later and not after:
        if variable not in _BEFORE_A_VARIABLE:
            raise ValueError(f"nothing separates {variable} from {later[0]}")
        return _BEFORE_A_VARIABLE[variable]
    if variable in _BEFORE_A_SPACE and after[:1] in ("", " "):
        return _BEFORE_A_SPACE[variable]
    if not after:
        return _WORDS if variable.startswith("http_") or " " not in before else r"\S*+"
    first = re.escape(after[0])
    return rf"[^{first}]*+(?:(?!{re.escape(after)}){first}[^{first}]*+)*+"


def _require_fields(compiled: TextFormat) -> None:
    needs = {
        "time ($time_local, $time_iso8601, $msec or %t)": ["time"],
        "status ($status or %>s)": ["status"],
        "path ($request, $request_uri, $uri, %r or %U)": ["request", "target", "path"],
    }
    for need, fields in needs.items():
        if not any(map(compiled.groups_of, fields)):
            raise ValueError(f"it has no {need}")
