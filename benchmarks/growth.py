"""Runs each load of the comparison on wirebroker at its size, and at ten times that."""

import argparse
import re
import tempfile
from pathlib import Path
from statistics import median

from benchmarks import plan, subjects
from benchmarks.compare import allow_many_sockets
from benchmarks.plan import Load
from benchmarks.subjects import WIREBROKER, Subject


def _report(subject: Subject, load: Load, rounds: int) -> None:
    ratios = []
    load.run(subject, 1)
    for _ in range(1 if load.is_slow else rounds):
        figures = []
        for scale in (1, 10):
            subject.settle()
            figures.append(load.run(subject, scale))
        figure = "cpu" if "cpu" in figures[0] else load.rows[0].figure
        ratios.append(figures[1][figure] / figures[0][figure])
    print(f"| {load.name.replace('_', ' ')} | {figure} | {median(ratios):.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the loads' names")
    options = parser.parse_args()
    allow_many_sockets()
    print("| load | figure, for each record or request | large over small |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        with subjects.alone(WIREBROKER, Path(directory, "one")) as subject:
            for load in plan.ON_ONE_BROKER:
                if re.search(options.only, load.name):
                    _report(subject, load, options.rounds)
        if loads := [load for load in plan.ON_THREE_BROKERS if re.search(options.only, load.name)]:
            with subjects.three(WIREBROKER, Path(directory, "three")) as subject:
                for load in loads:
                    _report(subject, load, options.rounds)


if __name__ == "__main__":
    main()
