"""sasl.jaas.config: one login module and its options, in the syntax of a JAAS file."""

import re

from wirebroker.config.values import SettingError

_TOKEN = re.compile(
    r"""\s+ | //[^\n]* | /\*.*?\*/
    | "(?P<double>(?:\\.|[^"\\])*)" | '(?P<single>(?:\\.|[^'\\])*)'
    | (?P<word>[^\s=;"']+) | (?P<mark>[=;])""",
    re.VERBOSE | re.DOTALL,
)
_FLAGS = ("required", "requisite", "sufficient", "optional")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}


def read_options(setting: str, text: str, module: str) -> dict[str, str]:
    """Parse the module's options. Errors never quote the text, which contains passwords."""

    def malformed(cause: str) -> SettingError:
        return SettingError(f'{setting} {cause}: write it as {module} required name="value";')

    tokens: list[tuple[str, str]] = []
    position = 0
    while position < len(text):
        if not (match := _TOKEN.match(text, position)):
            raise malformed(f"has a quote that is never closed, at character {position + 1}")
        position = match.end()
        if match["mark"]:
            tokens.append((match["mark"], ""))
        elif match["word"]:
            tokens.append(("text", match["word"]))
        elif match.lastgroup:
            unescaped = re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), match[match.lastgroup])
            tokens.append(("text", unescaped))
    shape, words = "".join(kind[0] for kind, _ in tokens), [word for _, word in tokens]
    if not shape.endswith(";"):
        raise malformed("does not end with a semicolon (a continued line must end in \\ alone)")
    if not re.fullmatch("tt(t=t)*;", shape) or words[1].lower() not in _FLAGS:
        raise malformed("is not one login module, its flag and its options")
    if words[0] != module:
        raise malformed("names a login module that wirebroker does not implement")
    return dict(zip(words[2:-1:3], words[4::3], strict=True))
