"""Every operation on a running cluster, in one module per subject. Refusals are `ApiError`s.

To add one, write a function with `@operation` in one of these modules.
"""

from collections.abc import Sequence

from wirebroker.devtools.control.operation import DECLARED, Operation
from wirebroker.devtools.control.operations import (
    chaos,
    cluster,
    diagnostics,
    faults,
    groups,
    records,
    schemas,
    snapshots,
    topics,
    traffic,
)

__all__ = [
    "OPERATIONS",
    "chaos",
    "cluster",
    "diagnostics",
    "faults",
    "groups",
    "records",
    "schemas",
    "snapshots",
    "topics",
    "traffic",
]

OPERATIONS: Sequence[Operation] = DECLARED
