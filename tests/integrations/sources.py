"""Copies of the integrations, so that no build writes in the checkout."""

import shutil
from pathlib import Path

INTEGRATIONS = Path(__file__).parents[2] / "integrations"
_BUILT = {"node_modules", "target"}


def sources_of(name):
    root = INTEGRATIONS / name
    files = (path for path in root.rglob("*") if path.is_file())
    return [path for path in files if _BUILT.isdisjoint(path.relative_to(root).parts)]


def copy_of(name, into):
    ignore = shutil.ignore_patterns(*_BUILT)
    return shutil.copytree(INTEGRATIONS / name, into, ignore=ignore, dirs_exist_ok=True)
