"""The API of one broker process, in a cluster of several."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from compat_tests.harness.zookeeper import ZooKeeper
from tests.devtools.web.site import Site


@pytest.mark.slow
def test_a_wait_sees_an_append_in_another_process(tmp_path_factory):
    def site_of(zookeeper, node_id):
        settings = {"zookeeper.connect": zookeeper.address, "broker.id": node_id}
        site = Site(tmp_path_factory.mktemp("site"), settings)
        site.node_id = node_id
        return site

    with (
        ThreadPoolExecutor() as threads,
        ZooKeeper(tmp_path_factory.mktemp("zookeeper")) as zookeeper,
        site_of(zookeeper, 1) as leader,
    ):
        path = f"topics/{leader.topic([{'value': 'a'}])}/records"
        with site_of(zookeeper, 2) as other:
            waiting = threads.submit(other.get, path, count=2, timeout_s=120)
            with pytest.raises(TimeoutError):
                waiting.result(1)
            leader.post(path, records=[{"value": "b"}])
            assert [record["value"] for record in waiting.result(30)] == ["a", "b"]
