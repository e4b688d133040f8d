"""What will hurt in production, from traffic alone. A module's name is its finding's code.

Its `find` is a pure function of the evidence, and yields a client id and a message for each case.
"""

from importlib import import_module
from itertools import islice

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence, Finding

# What has done harm comes first.
CODES = (
    "stored-twice",
    "commit-skips-records",
    "read-aborted-records",
    "key-in-two-partitions",
    "stuck-consumer",
    "rebalance-loop",
    "producers-fence-each-other",
    "transaction-blocks-readers",
    "topic-name-typo",
    "acks-below-all",
    "no-idempotence",
    "producer-per-record",
    "consumer-per-record",
    "different-subscriptions",
    "idle-members",
    "hot-partition",
)
_MAX_OF_ONE_CODE = 20


def find_all(evidence: Evidence) -> list[Finding]:
    findings = []
    for code in CODES:
        cases = import_module(f"{__name__}.{code.replace('-', '_')}").find(evidence)
        findings += [Finding(code, *case) for case in islice(cases, _MAX_OF_ONE_CODE)]
    return findings
