"""Translates a regular expression from RE2's syntax to that of Rust's regex crate.

The two are similar but differ in edge cases: `\\Q...\\E`, octal escapes, a `{` that starts no
repetition, `[` and `&&` inside a class, and whether `\\w` goes beyond ASCII. So nothing is passed
through: punctuation is written as code points. RE2/J, which Kafka uses, is the reference.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

MAX_REPEAT = 1000
MAX_DEPTH = 40  # The crate allows 250 levels, and a group can take five.
MAX_SIZE = 50_000

# The size of an item, in units of the compile time of one literal.
_NON_ASCII_SIZE = 10
_UNICODE_CLASS_SIZE = 1000

_LAST_CODE_POINT = 0x10FFFF
_MAX_FOLDED = 16 * _LAST_CODE_POINT  # To ignore case, the crate visits each code point of a class.
_EMPTY_CLASS = "[a&&b]"
_CONTROLS = {"a": 7, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
_PERL_CLASSES = {"d": "0-9", "s": r"\t\n\f\r ", "w": "0-9A-Za-z_"}
_ASSERTIONS = {"A": r"\A", "z": r"\z", "b": r"(?-u:\b)", "B": r"(?-u:\B)"}

_REPEAT = re.compile(r"(?:[*+?]|\{(0|[1-9][0-9]*)(,(0|[1-9][0-9]*)?)?\})\??")
_FLAGS = re.compile(r"\(\?([imsU]*)(?:-([imsU]+))?([:)])")
_GROUP = re.compile(r"\((?:\?P?<([0-9A-Za-z_]+)>|(?!\?))")
_PLAIN = re.compile(r"[0-9A-Za-z_-]+(?=[0-9A-Za-z_-])")  # Leaves the last for a quantifier.
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)", re.DOTALL)
_ASSERTION = re.compile(r"\\([AzbB])")
_PERL_CLASS = re.compile(r"\\([dswDSW])")
_UNICODE_CLASS = re.compile(r"\\([pP])(?:([A-Z])|\{(\^?)([A-Z][A-Za-z_]*)\})")
_POSIX_CLASS = re.compile(r"\[(?=:).*?:\]", re.DOTALL)
_POSIX_NAME = re.compile(
    r"\[:(\^?)(?:alnum|alpha|ascii|blank|cntrl|digit|graph|lower|print|punct|space|upper|word"
    r"|xdigit):\]"
)
_RANGE_DASH = re.compile(r"-(?!\])")
_ESCAPE = re.compile(
    r"\\(?:(0[0-7]{0,2}|[1-7][0-7]{1,2})|x([0-9A-Fa-f]{2})|x\{([0-9A-Fa-f]+)\}"
    r"|([afnrtv])|([^0-9A-Za-z]))"
)


class Expression(NamedTuple):
    text: str
    size: int = 1  # With repetitions expanded. Time and memory are proportional to it.


def translate(pattern: str) -> Expression:
    """Translate a pattern, dropping captures and greediness. Raises ValueError if invalid."""
    return _Parser(pattern).parse()


@dataclass
class _Group:
    flags: frozenset[str]
    alternatives: list[list[Expression]] = field(default_factory=lambda: [[]])

    def closed(self) -> Expression:
        text = "|".join("".join(item.text for item in each) for each in self.alternatives)
        size = sum(1 + sum(item.size for item in each) for each in self.alternatives)
        return Expression(f"(?:{text})", _check_size(size))


class _Parser:
    def __init__(self, pattern: str) -> None:
        self._pattern = pattern
        self._position = 0
        self._groups = [_Group(frozenset())]
        self._names: set[str] = set()
        self._folded_count = 0
        self._last_posix_end = pattern.rfind(":]")

    def parse(self) -> Expression:
        was_repeat = False
        while self._position < len(self._pattern):
            is_brace = self._is_next("{")  # RE2/J allows no quantifier even after a literal brace.
            if repeat := self._take(_REPEAT):
                if was_repeat or not self._items:
                    raise ValueError(f"{repeat[0][:20]} has nothing to repeat")
                self._items.append(_repeated(self._items.pop(), repeat))
            elif not self._structure():
                self._items.extend(self._atoms())
            was_repeat = is_brace or repeat is not None
        if len(self._groups) > 1:
            raise ValueError("a ( is not closed")
        return self._groups[0].closed()

    @property
    def _flags(self) -> frozenset[str]:
        return self._groups[-1].flags

    @property
    def _items(self) -> list[Expression]:
        return self._groups[-1].alternatives[-1]

    def _structure(self) -> bool:
        """Consume a parenthesis, a flag group or a `|`. Returns False if none is next."""
        if change := self._take(_FLAGS):
            flags = self._flags.union(change[1]).difference(change[2] or "")
            if change[3] == ":":
                self._open(flags)
            self._groups[-1].flags = flags
        elif group := self._take(_GROUP):
            if group[1] in self._names:
                raise ValueError(f"two groups are named {group[1][:20]}")
            self._names.update(filter(None, [group[1]]))
            self._open(self._flags)
        elif self._is_next("("):
            raise self._invalid("group")
        elif self._skip(")"):
            if len(self._groups) == 1:
                raise ValueError("a ) closes nothing")
            closed = self._groups.pop().closed()
            self._items.append(closed)
        elif self._skip("|"):
            self._groups[-1].alternatives.append([])
        else:
            return False
        return True

    def _open(self, flags: frozenset[str]) -> None:
        if len(self._groups) > MAX_DEPTH:
            raise ValueError(f"groups are nested more than {MAX_DEPTH} deep")
        self._groups.append(_Group(flags))

    def _atoms(self) -> list[Expression]:
        if plain := self._take(_PLAIN):
            return [self._case_folded(Expression(plain[0], len(plain[0])))]
        if quoted := self._take(_QUOTED):
            return [self._literal(ord(character)) for character in quoted[1]]
        if assertion := self._take(_ASSERTION):
            return [Expression(_ASSERTIONS[assertion[1]])]
        if self._skip("^"):
            return [Expression("(?m:^)" if "m" in self._flags else r"\A")]
        if self._skip("$"):
            return [Expression("(?m:$)" if "m" in self._flags else r"\z")]
        if self._skip("."):
            return [Expression("(?s:.)" if "s" in self._flags else ".", _NON_ASCII_SIZE)]
        if self._skip("["):
            return [self._case_folded(self._bracketed_class())]
        if named := self._named_class():
            return [self._case_folded(named)]
        return [self._literal(self._code_point())]

    def _literal(self, code_point: int) -> Expression:
        text = _EMPTY_CLASS if _is_surrogate(code_point) else rf"\x{{{code_point:x}}}"
        return self._case_folded(Expression(text, 1 if code_point < 0x80 else 3))

    def _case_folded(self, item: Expression) -> Expression:
        return Expression(f"(?i:{item.text})", item.size + 1) if "i" in self._flags else item

    def _bracketed_class(self) -> Expression:
        negation = "^" if self._skip("^") else ""
        members: list[Expression] = []
        while not (members and self._skip("]")):
            members.append(self._posix_class() or self._named_class() or self._range())
        size = sum(member.size for member in members) + (_NON_ASCII_SIZE if negation else 0)
        return Expression(f"[{negation}{''.join(member.text for member in members)}]", size)

    def _posix_class(self) -> Expression | None:
        if self._position >= self._last_posix_end or not (found := self._take(_POSIX_CLASS)):
            return None
        if not (name := _POSIX_NAME.fullmatch(found[0])):
            raise ValueError(f"there is no class {found[0][:20]}")
        return Expression(f"[{found[0]}]", self._non_ascii_size(_LAST_CODE_POINT) if name[1] else 4)

    def _named_class(self) -> Expression | None:
        if perl := self._take(_PERL_CLASS):
            members = _PERL_CLASSES[perl[1].lower()]
            if perl[1].islower():
                return Expression(f"[{members}]", 4)
            return Expression(f"[^{members}]", self._non_ascii_size(_LAST_CODE_POINT))
        if unicode := self._take(_UNICODE_CLASS):
            negation = "^" if (unicode[1] == "P") != bool(unicode[3]) else ""
            size = _UNICODE_CLASS_SIZE + self._non_ascii_size(_LAST_CODE_POINT)
            return Expression(f"[{negation}{_unicode_class(unicode[2] or unicode[4])}]", size)
        return None

    def _range(self) -> Expression:
        start = self._position
        low = self._code_point()
        high = self._code_point() if self._take(_RANGE_DASH) else low
        if high < low:
            raise ValueError(f"the range {self._pattern[start : self._position][:20]} is reversed")
        size = 1 if high < 0x80 else self._non_ascii_size(high - low)
        # Text cannot contain a surrogate, and the crate has no syntax for one.
        low, high = 0xE000 if _is_surrogate(low) else low, 0xD7FF if _is_surrogate(high) else high
        return Expression(rf"\x{{{low:x}}}-\x{{{high:x}}}" if low <= high else _EMPTY_CLASS, size)

    def _non_ascii_size(self, code_points: int) -> int:
        """Count a non-ASCII class against the case-folding limit, and return its size."""
        self._folded_count += code_points if "i" in self._flags else 0
        if self._folded_count > _MAX_FOLDED:
            raise ValueError("too many of its large classes ignore case")
        return _NON_ASCII_SIZE

    def _code_point(self) -> int:
        if self._position == len(self._pattern):
            raise ValueError("a [ is not closed")
        if not self._is_next("\\"):
            self._position += 1
            return ord(self._pattern[self._position - 1])
        if not (escape := self._take(_ESCAPE)):
            raise self._invalid("escape")
        octal, byte, braced, control, literal = escape.groups()
        if control or literal:
            return _CONTROLS[control] if control else ord(literal)
        if (code_point := int(octal, 8) if octal else int(byte or braced, 16)) > _LAST_CODE_POINT:
            raise ValueError(f"{escape[0][:20]} is past the last code point")
        return code_point

    def _take(self, token: re.Pattern[str]) -> re.Match[str] | None:
        if found := token.match(self._pattern, self._position):
            self._position = found.end()
        return found

    def _is_next(self, character: str) -> bool:
        return self._pattern.startswith(character, self._position)

    def _skip(self, character: str) -> bool:
        if is_next := self._is_next(character):
            self._position += 1
        return is_next

    def _invalid(self, kind: str) -> ValueError:
        return ValueError(f"invalid {kind} at {self._pattern[self._position :][:20]}")


def _repeated(item: Expression, repeat: re.Match[str]) -> Expression:
    minimum, comma, maximum = repeat.groups()
    if minimum is None:
        return Expression(f"(?:{item.text}){repeat[0][0]}", item.size + 1)
    counts = [int(digits[:5]) for digits in (minimum, maximum) if digits]
    if counts != sorted(counts) or counts[-1] > MAX_REPEAT:
        raise ValueError(f"{repeat[0][:20]} must count upwards, to at most {MAX_REPEAT}")
    size = (item.size + bool(comma)) * max(counts[-1], 1)
    return Expression(f"(?:{item.text}){{{minimum}{comma or ''}}}", _check_size(size))


def _unicode_class(name: str) -> str:
    if name in ("Any", "Cs"):
        return r"\p{Any}" if name == "Any" else _EMPTY_CLASS
    is_category = len(name) <= 2 and name != "Yi"
    return rf"\p{{{'gc' if is_category else 'sc'}={name}}}"


def _is_surrogate(code_point: int) -> bool:
    return 0xD800 <= code_point <= 0xDFFF


def _check_size(size: int) -> int:
    if size > MAX_SIZE:
        raise ValueError("it is too large once its repetitions and classes are written out")
    return size
