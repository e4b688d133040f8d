"""A topic was auto-created under a name that is one slip from another's."""

import re
from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence

_SHORTEST_WORD = 4  # "topic-a" and "topic-b" are both meant, as are names that are numbered.


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    created = dict(evidence.seen.auto_created)
    later = set(created)
    for name, client_id in created.items():
        similar = (each for each in evidence.image.topics if abs(len(each) - len(name)) <= 2)
        meant = next((each for each in similar if each not in later and _is_slip(name, each)), None)
        later.remove(name)
        if meant and name in evidence.image.topics:
            message = (
                f"It auto-created the topic {name!r}, which may be a typo for {meant!r}. Check the "
                "name, and set allow.auto.create.topics=false, or auto.create.topics.enable=false "
                "on the broker."
            )
            yield client_id, message


def _is_slip(name: str, other: str) -> bool:
    words, others = _words(name), _words(other)
    if "".join(words) == "".join(others):
        return [w for w in words if w.isdigit()] == [w for w in others if w.isdigit()]
    differing = [pair for pair in zip(words, others, strict=False) if pair[0] != pair[1]]
    if len(words) != len(others) or len(differing) != 1:
        return False
    short, long = sorted(differing[0], key=len)
    if len(long) < _SHORTEST_WORD or not (short + long).isalpha():
        return False
    at = next((n for n, each in enumerate(short) if each != long[n]), len(short))
    is_swap = short[at : at + 2] == long[at : at + 2][::-1] and short[at + 2 :] == long[at + 2 :]
    # Many short words differ in one letter, as "sink" and "link" do.
    is_wrong_letter = len(long) > _SHORTEST_WORD and long[at + 1 :] == short[at + 1 :]
    return is_swap or is_wrong_letter or long[at + 1 :] == short[at:]


def _words(name: str) -> list[str]:
    return re.findall("[a-z]+|[0-9]+", name.lower())
