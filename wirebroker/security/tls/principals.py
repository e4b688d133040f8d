"""Maps a client certificate to a principal, by ssl.principal.mapping.rules (KIP-371)."""

import re
from typing import NamedTuple

from cryptography import x509

from wirebroker.config.values import invalid_value

_SETTING = "ssl.principal.mapping.rules"
_RULE = re.compile(r"\s*(?:DEFAULT|RULE:((?:\\.|[^\\/])*)/((?:\\.|[^\\/])*)/([LU]?))\s*(?:,|$)")
_IN_A_REPLACEMENT = re.compile(r"\\(.)|\$([0-9])|\$\{(\w+)\}")


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    replacement: str
    case: str

    def apply(self, name: str) -> str | None:
        if not (match := self.pattern.fullmatch(name)):
            return None
        groups = {str(n): match[n] for n in range(self.pattern.groups + 1)} | match.groupdict()
        user = _IN_A_REPLACEMENT.sub(
            lambda part: part[1] or groups.get(part[2] or part[3], part[0]) or "", self.replacement
        )
        return {"L": user.lower(), "U": user.upper()}.get(self.case, user)


class PrincipalMapper:
    def __init__(self, text: str) -> None:
        self._rules: list[_Rule] = []
        rest = text.strip() or "DEFAULT"
        while rest:
            if not (rule := _RULE.match(rest)):
                raise invalid_value(_SETTING, rest, "use DEFAULT, or RULE:pattern/replacement/[LU]")
            pattern, replacement, case = (
                rule.groups() if rule[1] is not None else ("(?s).*", "$0", "")
            )
            try:
                compiled = re.compile(re.sub(r"\(\?<(?=\w)", "(?P<", pattern))
            except re.error as error:
                raise invalid_value(
                    _SETTING, pattern, f"correct the regular expression ({error})"
                ) from None
            self._rules.append(_Rule(compiled, replacement, case))
            rest = rest[rule.end() :]

    def user_name(self, distinguished_name: str) -> str | None:
        users = (rule.apply(distinguished_name) for rule in self._rules)
        return next((user for user in users if user is not None), None)


def distinguished_name(certificate: bytes) -> str:
    """The subject as Java formats it (RFC 2253), since existing ACLs and rules use that form."""
    subject = x509.load_der_x509_certificate(certificate).subject
    return ",".join("+".join(map(_format_as_java, part)) for part in reversed(subject.rdns))


def _format_as_java(attribute: "x509.NameAttribute[str | bytes]") -> str:
    if not attribute.rfc4514_attribute_name[0].isdigit():
        return attribute.rfc4514_string()
    # An attribute without a keyword, such as an email address, is shown as its DER encoding.
    encoded = x509.Name([attribute]).public_bytes()
    for _sequence_set_sequence in range(3):
        encoded = encoded[2 + max(encoded[1] - 0x80, 0) :]
    return f"{attribute.oid.dotted_string}=#{encoded[2 + encoded[1] :].hex()}"
