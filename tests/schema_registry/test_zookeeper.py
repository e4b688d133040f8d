"""Registries in separate processes share one `_schemas`."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from compat_tests.harness.waiting import settled
from compat_tests.harness.zookeeper import ZooKeeper
from tests.devtools.web.site import Site
from tests.schema_registry.api import Api, record


@pytest.mark.slow
def test_no_id_is_given_twice_and_none_is_lost_when_the_leader_is_killed(tmp_path_factory):
    with ExitStack() as running, ThreadPoolExecutor(6) as threads:
        zookeeper = running.enter_context(ZooKeeper(tmp_path_factory.mktemp("zookeeper")))
        shared = {"zookeeper.connect": zookeeper.address, "zookeeper.session.timeout.ms": 3000}
        sites = {}
        for node_id in 1, 2, 3:
            settings, flags = shared | {"broker.id": node_id}, ["--registry-port", "0"]
            site = sites[node_id] = Site(tmp_path_factory.mktemp("site"), settings, flags=flags)
            site.node_id = node_id
            running.callback(site.kill)
        list(threads.map(Site.start, sites.values()))
        apis = {n: Api(re.search(r"registry is at (\S+)", s.output())[1]) for n, s in sites.items()}
        acknowledged = {}

        def register(number):
            writer, reader = (list(apis.values())[(number + n) % len(apis)] for n in range(2))
            schema = record(f"f{number}").replace(" ", "")
            acknowledged[schema] = id = writer.register(f"s{number}", schema)
            assert reader.get(f"/schemas/ids/{id}")["schema"] == schema

        list(threads.map(register, range(30)))
        leader = sites[1].get("topics/_schemas")["partitions"][0]["leader"]
        del apis[leader]
        sites.pop(leader).kill()
        for site in sites.values():
            settled(lambda s=site: s.get("topics/_schemas")["partitions"][0]["leader"] in sites)
        list(threads.map(register, range(30, 50)))

        assert sorted(acknowledged.values()) == list(range(1, 51))
        for api in apis.values():
            assert {each["schema"]: each["id"] for each in api.get("/schemas")} == acknowledged
