"""The REST API's rules and error codes."""

import pytest

from tests.devtools.web.site import request
from tests.schema_registry.api import optional, record

A, AB, B = record("a"), record("a", optional("b")), record("b")


def test_one_schema_has_one_id_in_a_context_and_one_guid_in_all(api):
    assert [api.register(subject, A) for subject in ("x", "y", "x")] == [1, 1, 1]
    assert api.register("x", f" {A}\n") == 1
    assert api.register("x", AB) == 2
    assert (api.register(":.dev:x", AB), api.get("/contexts")) == (1, [".", ".dev"])
    assert api.get("/subjects") == [":.dev:x", "x", "y"]
    assert api.get("/subjects?subjectPrefix=:.dev:") == [":.dev:x"]
    assert api.get("/subjects?subjectPrefix=&offset=1&limit=1") == ["y"]
    assert api.get("/schemas/ids/1/subjects") == ["x", "y"]
    in_dev = api.get("/schemas/ids/1?subject=:.dev:")
    assert in_dev == api.get("/schemas/ids/2") == api.get(f"/schemas/guids/{in_dev['guid']}")
    assert api.get(f"/schemas/guids/{in_dev['guid']}/ids") == [
        {"context": ".", "id": 2},
        {"context": ".dev", "id": 1},
    ]
    assert api.get("/subjects/x/versions/latest/schema")["fields"][1]["name"] == "b"
    assert [each["version"] for each in api.get("/schemas?latestOnly=true")] == [1, 2, 1]


@pytest.mark.parametrize(
    ("level", "verdicts"),
    [
        ("NONE", "yyyy"),
        ("BACKWARD", "yyny"),
        ("BACKWARD_TRANSITIVE", "ynny"),
        ("FORWARD", "yyyy"),
        ("FORWARD_TRANSITIVE", "yyyn"),
        ("FULL", "yyny"),
        ("FULL_TRANSITIVE", "ynnn"),
    ],
)
def test_each_level_checks_its_own_versions_in_its_own_direction(api, level, verdicts):
    api.register("s", record("a"))
    api.register("s", record(optional("a"), optional("b")))
    api.call("PUT", "/config/s", compatibility=level.lower())
    candidates = record("a", optional("c")), record("a", "b"), record("a", "c"), record()
    path = "/compatibility/subjects/s/versions"
    found = [api.call("POST", path, schema=each)["is_compatible"] for each in candidates]
    assert "".join("ny"[each] for each in found) == verdicts


def test_an_incompatible_schema_is_refused_with_the_field(api):
    api.register("s", A)
    reply = api.attempt("POST", "/subjects/s/versions", schema=B)
    assert (reply.status, reply.json["error_code"]) == (409, 40901)
    assert "version 1: the field 'b' has no default" in reply.json["message"]
    assert api.get("/subjects/s/versions") == [1]


def test_deletion_is_soft_first_and_an_id_resolves_until_it_is_permanent(api):
    api.register("s", A)
    api.register("s", AB)
    assert api.refusal("DELETE", "/subjects/s/versions/2?permanent=true") == 40407
    assert api.call("DELETE", "/subjects/s/versions/latest") == 2
    assert api.refusal("DELETE", "/subjects/s/versions/2") == 40406
    assert api.refusal("POST", "/subjects/s", schema=AB) == 40403
    assert api.call("POST", "/subjects/s?deleted=true", schema=AB)["version"] == 2
    assert (api.register("s", AB), api.get("/subjects/s/versions?deleted=true")) == (2, [1, 3])
    assert api.refusal("DELETE", "/subjects/s?permanent=true") == 40405
    assert api.call("DELETE", "/subjects/s") == [1, 3]
    assert api.refusal("DELETE", "/subjects/s") == 40404
    assert (api.get("/subjects"), api.get("/subjects?deletedOnly=true")) == ([], ["s"])
    assert api.get("/schemas/ids/2")["schemaType"] == "AVRO"
    assert api.call("DELETE", "/subjects/s?permanent=true") == [1, 3]
    assert api.refusal("GET", "/schemas/ids/2") == 40403


def test_a_referenced_version_cannot_be_deleted(api):
    api.register("common%2Fitem", record("a", name="Item"))
    references = [{"name": "Item", "subject": "common/item", "version": -1}]
    order = record({"name": "item", "type": "Item"})
    assert api.refusal("POST", "/subjects/s/versions", schema=order) == 42201
    assert api.register("s", order, references=references) == 2
    twice = [*references, {"name": "Item", "subject": "absent", "version": 1}]
    assert api.refusal("POST", "/subjects/t/versions", schema=order, references=twice) == 42201
    assert api.get("/schemas/ids/2")["references"][0]["version"] == 1
    assert api.get("/subjects/common%2Fitem/versions/1/referencedby") == [2]
    assert api.refusal("DELETE", "/subjects/common%2Fitem") == 42206


def test_modes_guard_writes_and_an_import_keeps_its_ids(api):
    api.register("s", A)
    assert api.refusal("POST", "/subjects/t/versions", schema=B, id=7) == 42205
    assert api.refusal("PUT", "/mode", mode="IMPORT") == 42205
    api.call("PUT", "/mode/t", mode="IMPORT")
    assert api.refusal("POST", "/subjects/t/versions", schema=B, id=1) == 42205
    assert api.register("t", B, id=7, version=3) == 7
    assert (api.get("/subjects/t/versions"), api.register("s", AB)) == ([3], 8)
    api.call("PUT", "/mode", mode="READONLY")
    assert api.register("s", A) == 1
    assert api.refusal("POST", "/subjects/u/versions", schema=A) == 42205
    assert api.refusal("DELETE", "/subjects/s") == 42205
    assert api.refusal("GET", "/mode/s") == 40409
    assert api.get("/mode/s?defaultToGlobal=true") == {"mode": "READONLY"}


def test_metadata_is_kept_inherited_and_groups_versions(api):
    api.call("PUT", "/config", compatibilityGroup="major")
    first, second = ({"properties": {"major": n}} for n in "12")
    api.register("s", A, metadata=first)
    api.register("s", AB)
    assert api.get("/subjects/s/versions/2")["metadata"] == first
    assert api.register("s", AB) == 2
    assert api.register("s", B, metadata=second) == 3
    assert api.get("/subjects/s/metadata?key=major&value=1")["version"] == 2


def test_normalizing_makes_the_order_of_attributes_not_matter(api):
    one, other = '{"type":"int","x":1,"y":2}', '{"y":2,"x":1,"type":"int"}'
    assert api.register("plain", one) != api.register("plain", other)
    path = "/subjects/normal/versions?normalize=true"
    assert api.call("POST", path, schema=other)["id"] == api.call("POST", path, schema=one)["id"]


def test_bad_input_has_its_code(api):
    api.register("s", A)
    for code, method, path, body in (
        (40401, "GET", "/subjects/absent/versions", {}),
        (40402, "GET", "/subjects/s/versions/2", {}),
        (40403, "GET", "/schemas/ids/x", {}),
        (40408, "GET", "/config/s", {}),
        (42202, "GET", "/subjects/s/versions/0", {}),
        (42201, "POST", "/subjects/s/versions", {"schema": "{"}),
        (42201, "POST", "/subjects/s/versions", {"schema": A, "schemaType": "XML"}),
        (42201, "POST", "/subjects/s/versions", {"schema": A, "references": [1]}),
        (42201, "POST", "/subjects/s/versions", {"schema": AB, "version": 5}),
        (422, "POST", "/subjects/s/versions", {"schema": A, "metadata": {"properties": 5}}),
        (422, "POST", "/subjects/s/versions", {"schema": A, "ruleSet": {"domainRules": [[[]]]}}),
        (42208, "POST", "/subjects/:*:/versions", {"schema": A}),
        (42209, "POST", "/subjects/s/versions", {"schema": " " * 500_001}),
        (42208, "POST", "/subjects/a%00/versions", {"schema": A}),
        (42203, "PUT", "/config", {"compatibility": "SIDEWAYS"}),
        (42204, "PUT", "/mode", {"mode": "FORWARD"}),
        (422, "POST", "/subjects/s/versions", {"schema": {"type": "int"}}),
        (422, "PUT", "/config", {"alias": "other"}),
        (422, "GET", "/subjects?deleted_only=true", {}),
        (422, "GET", "/schemas/ids/1?reference_format=qualified", {}),
        (400, "POST", "/subjects/s", {}),
        (404, "GET", "/exporters", {}),
    ):
        assert api.refusal(method, path, **body) == code, (path, body)
    assert request(api.port, "GET", "/subjects", headers={"Host": "elsewhere"}).status == 403


def test_an_imported_schema_with_a_wrong_default_can_be_corrected(api):
    wrong = record({"name": "a", "type": "int", "default": None})
    assert api.refusal("POST", "/subjects/s/versions", schema=wrong) == 42201
    api.call("PUT", "/mode/:.__GLOBAL:", mode="IMPORT")
    api.register("s", wrong, id=5)
    api.call("DELETE", "/mode/:.__GLOBAL:")
    assert api.register("s", record(optional("a"))) == 6


def test_an_empty_rule_set_is_not_replaced_by_the_previous_one(api):
    rules = {"domainRules": [{"name": "r", "kind": "CONDITION", "params": {}, "disabled": False}]}
    api.register("s", A, ruleSet=rules)
    api.register("s", AB, ruleSet={})
    assert [each["ruleSet"] for each in api.get("/schemas")] == [rules, {}]


def test_paths_under_a_context_stand_for_its_qualified_subjects(api):
    api.register("x", A)
    assert api.call("POST", "/contexts/.dev/subjects/x/versions", schema=B)["id"] == 1
    assert api.get("/contexts/dev/subjects") == [":.dev:x"]
    assert api.get("/contexts/./subjects") == ["x"]
    assert api.get("/contexts/:.dev:/schemas/ids/1") == api.get("/schemas/ids/1?subject=:.dev:")
    assert api.get("/contexts/.dev/subjects/:.:x/versions/1")["subject"] == "x"
    api.call("PUT", "/contexts/.dev/config", compatibility="NONE")
    levels = [api.get(path)["compatibilityLevel"] for path in ("/config/:.dev:", "/config")]
    assert levels == ["NONE", "BACKWARD"]
    assert api.refusal("GET", "/contexts/a:b/subjects") == 400


def test_an_invalid_version_is_named_in_the_words_that_clients_match(api):
    reply = api.attempt("GET", "/subjects/s/versions/a")
    assert reply.json["message"].startswith("The specified version 'a' is not a valid version id")


def test_a_config_that_was_read_can_be_sent_back_with_a_change(api):
    api.call("PUT", "/config/s", compatibility="FULL")
    api.call("PUT", "/config/s", **api.get("/config/s"), normalize=True)
    api.call("PUT", "/config/s", **api.get("/config/s"), compatibility="NONE")
    reply = api.attempt("PUT", "/config/s", compatibilityLevel="FORWARD")
    assert (reply.status, 'set "compatibility"' in reply.json["message"]) == (422, True)
    assert api.get("/config/s") == {"compatibilityLevel": "NONE", "normalize": True}
