"""`wirebroker log verify`."""

import argparse
import json
import os
from collections.abc import Sequence

from wirebroker.cli.text import printable
from wirebroker.host.disk import Disk
from wirebroker.log import meta_properties
from wirebroker.log.offline.problems import Problem, RecoveryAction
from wirebroker.log.offline.stored_log import StoredLog, meta_properties_error
from wirebroker.log.offline.verification import LogVerifier

_MAX_PROBLEMS_PER_LOG = 1000
_MAX_PASSES = 3


def run(disk: Disk, logs: Sequence[StoredLog], options: argparse.Namespace) -> str | None:
    found = batches = records = 0
    path = os.path.abspath(options.path)
    if os.path.isdir(path) and meta_properties_error(disk, path):
        description = "it is damaged, or is Apache Kafka's"
        _print(
            Problem(f"{path}/{meta_properties.FILE_NAME}", 0, description, RecoveryAction.NO_START),
            options.json,
        )
        found += 1
    for log in logs:
        problems, log_batches, log_records = _lasting_problems(disk, log)
        for problem in problems:
            _print(problem, options.json)
        found += len(problems)
        batches += log_batches
        records += log_records
    totals = {"logs": len(logs), "batches": batches, "records": records, "problems": found}
    if options.json:
        print(json.dumps({"type": "totals", **totals}))
    else:
        print(", ".join(f"{name}: {count}" for name, count in totals.items()))
    return f"{path} is damaged" if found else None


def _lasting_problems(disk: Disk, log: StoredLog) -> tuple[list[Problem], int, int]:
    """A running broker's half-done write looks like damage, but only until the next look."""
    problems, batches, records = _one_pass(disk, log)
    for _ in range(_MAX_PASSES - 1):
        if not problems:
            break
        earlier = {problem[:3] for problem in problems}
        again, batches, records = _one_pass(disk, log)
        problems = [problem for problem in again if problem[:3] in earlier]
    return problems, batches, records


def _one_pass(disk: Disk, log: StoredLog) -> tuple[list[Problem], int, int]:
    problems: list[Problem] = []
    try:
        verification = LogVerifier(disk, log)
        for problem in verification.problems():
            problems.append(problem)
            if len(problems) == _MAX_PROBLEMS_PER_LOG:
                break
    except OSError as error:
        description = f"it cannot be read ({error.strerror})"
        return (
            [
                *problems,
                Problem(error.filename or log.path, 0, description, RecoveryAction.OFFLINE),
            ],
            0,
            0,
        )
    return problems, verification.batches, verification.records


def _print(problem: Problem, as_json: bool) -> None:
    path, position, description, action = problem
    if as_json:
        fields = {"file": path, "byte": position, "problem": description, "broker": action.value}
        print(json.dumps({"type": "problem", **fields}))
    else:
        print(printable(f"{path}, byte {position}: {description}. {action.value}"))
