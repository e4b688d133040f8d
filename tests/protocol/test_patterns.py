"""Patterns mean what they mean to RE2/J, which Kafka uses, and none is slow."""

import os
from pathlib import Path
from random import Random

import pytest

from compat_tests.harness.toolchains import java_command, run
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.patterns import compile_re2

# Where RE2's syntax and that of the engine beneath differ: a pattern, a match and a mismatch.
CORNERS = [
    (r"\Qorders.v1\E-.*", "orders.v1-eu", "orders-v1-eu"),
    (r"\Qa.b\E+", "a.bb", "a.ba.b"),
    (r"a|b", "b", "ab"),
    (r"a{,2}", "a{,2}", "aa"),
    (r"${env}|{a}", "{a}", "a"),
    (r"[a[b]]", "[]", "b"),
    (r"[a&&b]", "&", "c"),
    (r"[+--]", ",", "a"),
    (r"[\w-.]+", "a-b.c", "a,b"),
    (r"[]a]", "]", "b"),
    (r"\101\0", "A\0", "A0"),
    (r"\<a\>", "<a>", "a"),
    (r"\w", "a", "é"),
    (r"\d", "3", "\N{ARABIC-INDIC DIGIT THREE}"),
    (r"\s", " ", "\v"),
    (r"a\b.", "aé", "ab"),
    (r"a$\n?", "a", "a\n"),
    (r"(?i)a(?-i)b|c", "Ab", "C"),
    (r"a(?i)*", "aa", "A"),
    (r"\p{Greek}\P{^Lu}\pN", "πA1", "πa1"),
    (r"[\x{D800}-\x{E000}]", "\ue000", "a"),
]
TOKENS = r"""
    a a a b b A k - - _ . . 1 é É { } , ] ] [ [ [^ ( ( ) ) ) | | * + ? *? ^ $ & && ~~ -- # : \
    {2} {1,} {0,2} {2,1} {,1} {01} {0} {1001} (?: (?i) (?i: (?-i) (?s) (?m) (?U) (?x) (?) (?i-) (?=
    (?P<n> (?<n> (?P<1> (?P<> \d \D \w \W \s \S \b \B \A \z \Z \C \Q \E \. \- \_ \< \é \n \e \1 \8
    \0 \141 \x61 \x6 \x{e9} \x{} \x{110000} \x{d800} \u0061 \pL \PL \p{Lu} \p{^Latin} \p{Any}
    \p{Nope} \p{latin} \p [:alpha:] [:^digit:] [:nope:] [: :] [a-b] [^a] [[:upper:]] [\W1] a-z
""".split()  # noqa: SIM905
TEXTS = ["", *"abAk-_.1éÉ{}[]&~: \n", "aa", "ab", "aB", "ba", "a-", "a\n", "\na", "a1", "aab", "aé"]


def verdict(pattern, texts):
    try:
        compiled = compile_re2(pattern)
    except ApiError:
        return "invalid"
    return "".join(str(int(compiled.matches(text))) for text in texts)


@pytest.mark.parametrize(("pattern", "match", "mismatch"), CORNERS)
def test_the_corners_of_the_syntax(pattern, match, mismatch):
    assert verdict(pattern, [match, mismatch]) == "10"


@pytest.mark.slow
def test_random_patterns_are_judged_as_re2j_judges_them():
    random = Random(0)
    cases = [(pattern, texts) for pattern, *texts in CORNERS]
    for _ in range(int(os.environ.get("PATTERN_COUNT", 3000))):
        pattern = "".join(random.choices(TOKENS, k=random.randint(1, 5)))
        cases.append((random.choice(["%s", "%s", "[%s]", "(?i)%s", "(%s)+"]) % pattern, TEXTS))
    lines = [",".join(each.encode().hex() for each in (p, *texts)) + "\n" for p, texts in cases]

    oracle = java_command(str(Path(__file__).with_name("Re2jOracle.java")))
    theirs = run(oracle, stdin="".join(lines)).stdout.splitlines()

    assert sum("1" in each for each in theirs) > len(cases) / 10
    judged = [(p, verdict(p, texts), told) for (p, texts), told in zip(cases, theirs, strict=True)]
    assert [each for each in judged if each[1] != each[2]] == []


@pytest.mark.parametrize("pattern", ["(a+)+b", "(a|aa)*b", "(.*){50}b", "(a?){200}a{200}b"])
def test_a_pattern_that_makes_other_engines_backtrack_is_answered(pattern):
    assert not compile_re2(pattern).matches("a" * 249)


def test_the_largest_patterns_of_each_kind_work():
    names = [f"orders-{number:05}" for number in range(2500)]

    assert verdict("|".join(names), [names[-1], "orders"]) == "10"
    assert verdict("(a|b" * 40 + ")*" * 40, ["bba", "c"]) == "10"
    assert verdict(".{1,1000}", ["é" * 1000, "a" * 1001]) == "10"


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("(a", "a ( is not closed"),
        ("*a", "* has nothing to repeat"),
        ("(?=a)", "invalid group at (?=a)"),
        (r"(a)\1", r"invalid escape at \1"),
        (r"\p{Nope}", "Unicode property value not found"),
        ("a{" + "9" * 5000 + "}", "at most 1000"),
        ("a" * 32_768, "longer than 32767 bytes"),
        ("(" * 41 + ")" * 41, "nested more than 40 deep"),
        ("((a{1000}){1000}){1000}", "too large"),
        (r"\pL" * 100, "too large"),
        ("(?i)" + r"[\0-\x{10ffff}]" * 100, "too many of its large classes ignore case"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_the_cause(pattern, cause):
    with pytest.raises(ApiError) as refusal:
        compile_re2(pattern)

    assert refusal.value.code == ErrorCode.INVALID_REGULAR_EXPRESSION
    assert cause in str(refusal.value)
