"""A seed is only worth printing if it brings its run back."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.simulator.run import run_seed

_ROOT = Path(__file__).parents[2]
_SEEDS = range(1, 7)
_PRINT_DIGESTS = f"""
from tests.support.simulator.run import run_seed
for seed in reversed({_SEEDS}):
    print(run_seed(seed).digest)
"""


def test_a_seed_repeats_and_another_differs():
    first, other, again = (run_seed(seed).digest for seed in (1, 4, 1))
    assert first == again != other


@pytest.mark.slow
def test_seeds_repeat_in_other_processes_and_in_another_order():
    digests = [run_seed(seed).digest for seed in _SEEDS]
    for hash_seed in ("1", "2"):
        elsewhere = subprocess.run(
            [sys.executable, "-c", _PRINT_DIGESTS],
            cwd=_ROOT,
            env=os.environ | {"PYTHONHASHSEED": hash_seed},
            capture_output=True,
            text=True,
            check=True,
        )
        assert elsewhere.stdout.split() == digests[::-1]
