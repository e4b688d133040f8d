"""Setting and listing quotas."""

from compat_tests.harness.waiting import assert_becomes
from tests.security.logins import codes_in
from wirebroker.protocol.messages import alter_client_quotas as alter
from wirebroker.protocol.messages import describe_client_quotas as describe


def altering(entity, limits, validate_only=False):
    ops = [alter.OpData(key, value or 0, value is None) for key, value in limits.items()]
    parts = [alter.EntityData(*each) for each in entity.items()]
    return alter.Request([alter.RequestedEntryData(parts, ops)], validate_only)


def listed(client, *components, strict=False):
    request = describe.Request([describe.ComponentData(*each) for each in components], strict)
    return {
        frozenset((e.entity_type, e.entity_name) for e in entry.entity): {
            v.key: v.value for v in entry.values
        }
        for entry in client.call(request).entries
    }


def set_quotas(admin, entity, **limits):
    assert not codes_in(admin.call(altering(entity, limits)))
    kept = {key: value for key, value in limits.items() if value}
    assert_becomes(lambda: listed(admin).get(frozenset(entity.items()), {}), kept)
