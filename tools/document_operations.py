"""Rewrites the table of HTTP operations in the manual, from their declarations.

python -m tools.document_operations
"""

import re
from pathlib import Path

from wirebroker.devtools.control.operation import REQUIRED, Operation
from wirebroker.devtools.control.operations import OPERATIONS

PAGE = Path(__file__).parent.parent / "docs" / "use" / "http.md"


def refreshed(page: str) -> str:
    rows = ["| operation under `/api` | fields | what it does |", "|---|---|---|"]
    table = "\n".join([*rows, *map(_row, OPERATIONS)])
    marked = r"(?s)(<!-- generated: operations -->\n).*?(<!-- end -->)"
    return re.sub(marked, lambda found: f"{found[1]}{table}\n{found[2]}", page)


def _row(operation: Operation) -> str:
    fields = ", ".join(
        f"**`{name}`**" if field.default is REQUIRED else f"`{name}`"
        for name, field in operation.other_fields.items()
    )
    route = f"{operation.method} {operation.path.removeprefix('/api')}"
    return f"| `{route}` | {fields} | {operation.description.splitlines()[0]} |"


if __name__ == "__main__":
    PAGE.write_text(refreshed(PAGE.read_text()))
