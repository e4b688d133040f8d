"""Shows that each fsync is needed: skips one at a time, and names a test that then fails.

python -m tests.log.skipped_syncs [FILE:LINE ...]
"""

import ast
import multiprocessing
import os
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest

from wirebroker.log import steps

ROOT = Path(__file__).parents[2]
SYNCS = ("sync_file", "sync_directory")
# Those that cut the power of a fake disk. The most direct come first.
TESTS = [
    *(f"tests/log/test_{name}.py" for name in ("syncs", "crashes", "compaction_faults")),
    *("-m", "not full", "-k", "not failed_sync and not shortage and not runs_short"),
]


def call_sites():
    for path in sorted((ROOT / "wirebroker").rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if (
                isinstance(node, ast.Call)
                and ast.unparse(node.func).removeprefix("steps.") in SYNCS
            ):
                yield f"{path.relative_to(ROOT)}:{node.lineno}"


class Skipper:
    """A pytest plugin. It also notes which tests reach each call."""

    def __init__(self, skipped):
        self.reached = defaultdict(dict)
        self.failed = []
        self._skipped = skipped
        for name in SYNCS:
            setattr(steps, name, self._wrapped(getattr(steps, name)))

    def _wrapped(self, sync):
        def maybe_sync(*arguments):
            caller = sys._getframe(1)
            site = f"{caller.f_code.co_filename.removeprefix(f'{ROOT}/')}:{caller.f_lineno}"
            self.reached[site][self._test] = None
            return iter(()) if site == self._skipped else sync(*arguments)

        self._test = None
        return maybe_sync

    def pytest_runtest_logstart(self, nodeid):
        self._test = nodeid

    def pytest_runtest_logreport(self, report):
        if report.failed:
            self.failed.append(report.nodeid)


def _run(skipped, tests):
    os.chdir(ROOT)
    skipper = Skipper(skipped)
    with open(os.devnull, "w") as sys.stdout:
        pytest.main([*tests, "-x", "--tb=no", "-p", "no:cacheprovider"], [skipper])
    return dict(skipper.reached), skipper.failed


def catchers(sites):
    """For each, the first test that fails without it, or None."""
    fresh = {"max_tasks_per_child": 1, "mp_context": multiprocessing.get_context("spawn")}
    with ProcessPoolExecutor(1, **fresh) as pool:
        reached, failed = pool.submit(_run, None, TESTS).result()
        assert not failed, f"{failed} fail with every sync in place"
        for site in sites:
            tests = list(filter(None, reached.get(site, ())))
            yield (
                site,
                next(iter(pool.submit(_run, site, tests).result()[1]), None) if tests else None,
            )


def main():
    uncovered = 0
    for site, test in catchers(sys.argv[1:] or call_sites()):
        print(site, test or "NO TEST FAILS", flush=True)
        uncovered += test is None
    return bool(uncovered)


if __name__ == "__main__":
    sys.exit(main())
