"""The section of a failed test's report that lists the cluster's last requests."""

from collections import Counter

from wirebroker.testing.cluster import Cluster
from wirebroker.testing.errors import ClusterError

_SHOWN_LINES = 30


def last_requests(cluster: Cluster) -> str:
    """Equal requests share a line, or polls and heartbeats would displace the one that failed."""
    try:
        requests = cluster.requests
    except ClusterError as error:
        return str(error)
    counts = Counter(request.summary for request in requests)
    newest = list({request.summary: request for request in reversed(requests)}.values())
    failed = [request for request in newest if request.errors][:_SHOWN_LINES]
    shown = {request.summary for request in (*failed, *newest[:_SHOWN_LINES])}
    lines = [f"{counts[r.summary]:4} x {r.summary}" for r in reversed(newest) if r.summary in shown]
    return "\n".join(lines) or "No client has sent any."
