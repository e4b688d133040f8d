"""Builds the record walk under AddressSanitizer, outside the package, and imports that copy."""

import ast
import importlib.util
import subprocess
import sys
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType

_ROOT = Path(__file__).parent.parent
_NAME = "wirebroker.records.walk"


def install() -> ModuleType:
    """Call it before anything imports the walk."""
    with TemporaryDirectory() as directory:
        generated, library = f"{directory}/walk.c", f"{directory}/walk.so"
        options = [f"-X{name}={value}" for name, value in _directives().items()]
        source = _ROOT / "wirebroker/records/walk.py"
        _run(sys.executable, "-m", "cython", *options, str(source), "-o", generated)
        flags = ["-shared", "-fPIC", "-g", "-O1", "-fsanitize=address,fuzzer-no-link"]
        _run("clang", *flags, f"-I{sysconfig.get_path('include')}", generated, "-o", library)
        spec = importlib.util.spec_from_file_location(_NAME, library)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules[_NAME] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    return module


def _directives() -> dict[str, object]:
    """The real build's. Importing setup.py would build."""
    statements = ast.parse((_ROOT / "setup.py").read_text()).body
    assignments = (each for each in statements if isinstance(each, ast.Assign))
    found = next(each for each in assignments if ast.unparse(each.targets[0]) == "DIRECTIVES")
    return dict(ast.literal_eval(found.value))


def _run(*command: str) -> None:
    # The preloaded sanitizer is for this process; in the compilers it would only be slow.
    subprocess.run(["env", "-u", "LD_PRELOAD", *command], check=True)
