"""A number in the wrong unit is refused, rather than taken for another place in the log."""

import pytest

from wirebroker.testing import Cluster, ClusterError


def test_a_time_is_not_taken_for_an_offset_nor_seconds_for_milliseconds():
    with Cluster(topics={"t": 1}) as cluster:
        with pytest.raises(ClusterError, match=r"For a time, write 2020-09-13T12:26:40.000\+00:00"):
            cluster.reset_offsets("g", "t", to=1_600_000_000_000)
        for since in 1_600_000_000, 2030:
            with pytest.raises(ClusterError, match="as milliseconds since 1970"):
                cluster.read("t", since=since)
