"""Faults, the request log and metrics cover the registry."""

import json
from concurrent.futures import ThreadPoolExecutor
from http.client import RemoteDisconnected

import pytest

from compat_tests.harness.waiting import settled
from tests.devtools.web.site import Site
from tests.schema_registry.api import Api, record
from wirebroker.testing import Cluster, ClusterError

API = "SchemaRegistry"


def test_a_status_hits_only_what_it_names_and_is_logged(cluster, api):
    cluster.faults.add("*", delay_ms=3_000_000)  # Only of Kafka's APIs.
    fault = cluster.faults.add(API, status=503, method="get", path="/schemas/ids/*", times=1)
    api.register("s", record("a"))
    cluster.produce("t", {"a": 1}, subject="s")  # Our own look-ups are not hit.
    assert [api.attempt("GET", f"/schemas/ids/{id}").status for id in (1, 1, 2)] == [503, 200, 404]
    assert fault.hits == 1
    assert [(r.api, r.http_request, r.errors, r.fault) for r in cluster.requests] == [
        (API, "POST /subjects/s/versions", (), None),
        (API, "GET /schemas/ids/1", ("SERVICE_UNAVAILABLE",), 2),
        (API, "GET /schemas/ids/1", (), None),
        (API, "GET /schemas/ids/2", ("SCHEMA_NOT_FOUND",), None),
    ]


@pytest.mark.parametrize(("drop", "subjects"), [("request", []), ("response", ["s"])])
def test_a_dropped_reply_follows_the_change_and_a_dropped_request_does_not(
    cluster, api, drop, subjects
):
    cluster.faults.add(API, drop=drop, times=1)
    with pytest.raises(RemoteDisconnected):
        api.register("s", record("a"))
    assert api.get("/subjects") == subjects
    assert cluster.requests[0].errors == ("DROPPED",)


def test_a_delay_lasts_until_it_is_removed(cluster, api):
    with ThreadPoolExecutor() as threads:
        with cluster.faults.add(API, delay_ms=3_000_000) as fault:
            subjects = threads.submit(api.get, "/subjects")
            settled(lambda: fault.hits)
            assert not subjects.done()
        assert subjects.result() == []


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"api": API, "error": "NOT_LEADER_OR_FOLLOWER"}, "has a status such as 503"),
        ({"api": API, "status": 200}, "status is an HTTP error"),
        ({"api": API, "status": 500, "topic": "t"}, "cannot be narrowed by topic"),
        ({"api": API, "status": 500, "path": "subjects"}, "path is a pattern"),
        ({"api": API, "status": 500, "drop": "request"}, "a status or a drop"),
        ({"api": "Produce", "status": 500}, "only for a fault whose api is"),
    ],
)
def test_a_fault_that_could_not_match_is_refused(cluster, fields, message):
    with pytest.raises(ClusterError, match=message):
        cluster.faults.add(**fields)


def test_a_fault_needs_the_registry():
    with Cluster() as cluster, pytest.raises(ClusterError, match="has no schema registry"):
        cluster.faults.add(API, status=500)


@pytest.mark.slow
def test_its_requests_are_in_the_log_and_the_metrics(tmp_path):
    flags = ["--registry-port", "0", "--ready-file", str(tmp_path / "ready"), "--log-requests"]
    with Site(tmp_path, flags=flags) as site:
        api = Api(json.loads((tmp_path / "ready").read_text())["schema_registry_url"])
        api.attempt("GET", "/subjects/a%0Ab/versions")
        assert site.get("requests", text="versions")[0]["errors"] == ["INVALID_SUBJECT"]
        assert (
            'wirebroker_requests_total{api="SchemaRegistry"} 1'
            in site.request("GET", "/metrics").text
        )
        assert (
            r"SchemaRegistry 'GET /subjects/a\nb/versions' error=INVALID_SUBJECT" in site.output()
        )
