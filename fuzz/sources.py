"""The fuzzer can follow only Python, so it imports the source of the modules that are compiled."""

import sys
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from pathlib import Path

import wirebroker


def ignore_compiled_modules() -> None:
    """Call it before importing any of them."""
    for package in {path.parent for path in Path(wirebroker.__file__).parent.glob("*/*.pxd")}:
        finder = FileFinder(str(package), (SourceFileLoader, SOURCE_SUFFIXES))
        sys.path_importer_cache[str(package)] = finder
