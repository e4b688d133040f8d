"""Rewrites the table of APIs in docs/reference/compatibility.md from the handlers.

python -m tools.document_apis
"""

import re
from pathlib import Path

from wirebroker.api.dispatch import find_apis

PAGE = Path(__file__).parent.parent / "docs" / "reference" / "compatibility.md"


def refreshed(page: str) -> str:
    rows = [
        f"| {key} | {api.request.NAME} | {api.advertised[0]}-{api.advertised[-1]} |\n"
        for key, api in find_apis().items()
        if api.advertised
    ]
    table = "".join(["| key | API | versions |\n", "|---|---|---|\n", *rows])
    return re.sub(r"(?s)(?<=<!-- generated: apis -->\n).*?(?=<!-- end -->)", table, page)


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
