"""Rewrites the generated parts of docs/reference/settings.md from the definitions and views.

python -m tools.document_settings
"""

import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from wirebroker.config import definitions, kafka_definitions, supported
from wirebroker.config.providers import PROVIDERS
from wirebroker.config.security_views import LISTENER_SETTINGS

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "settings.md"


def refreshed(page: str) -> str:
    parts = {
        "defaults": _defaults(),
        "broker": _names(supported.BROKER_IN_EFFECT | LISTENER_SETTINGS | {PROVIDERS}),
        "group": _names(supported.GROUP_IN_EFFECT),
        "topic": _names(supported.TOPIC_IN_EFFECT),
        "idle": _idle_topic_settings(),
    }
    marked = r"(?s)(<!-- generated: (\w+) -->\n).*?(<!-- end -->)"
    return re.sub(marked, lambda found: f"{found[1]}{parts[found[2]]}\n{found[3]}", page)


def _defaults() -> str:
    in_kafka = {
        name: f"`{text}`" if text else "none" for name, _, text, _ in kafka_definitions.BROKER
    }
    rows = [
        f"| `{name}` | `{ours}` | {in_kafka[name]} |"
        for name, ours in definitions.OUR_DEFAULTS.items()
    ]
    return "\n".join(["| Setting | Here | In Kafka |", "|---|---|---|", *rows])


def _idle_topic_settings() -> str:
    reasons = supported.INAPPLICABLE_TOPIC_CONFIGS
    explained = supported.TOPIC_IN_EFFECT.union(*reasons.values())
    waiting = sorted(name for name, *_ in kafka_definitions.TOPIC if name not in explained)
    rows = [
        f"| {', '.join(f'`{name}`' for name in names)} | {reason} |"
        for reason, names in {**reasons, "not yet in effect": waiting}.items()
        if names
    ]
    return "\n".join(["| Setting | Why |", "|---|---|", *rows])


def _names(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names)), width=100)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
