"""AlterClientQuotas: each entity is altered atomically, and independently (KIP-546)."""

from collections import Counter

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.metadata.delta import MetadataDelta, TableEditor
from wirebroker.metadata.image import Table
from wirebroker.metadata.quotas import alter_quotas, parse_entity
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import alter_client_quotas as wire
from wirebroker.security.resources import CLUSTER, AclOperation


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    occurrences = Counter(frozenset(_parts(entry)) for entry in request.entries)
    entries = {frozenset(_parts(entry)): entry for entry in request.entries}

    def decide(delta: MetadataDelta) -> list[wire.EntryData]:
        editor = TableEditor(delta, Table.QUOTAS)
        return [_alter(editor, entry, occurrences[key]) for key, entry in entries.items()]

    try:
        context.authorize(AclOperation.ALTER_CONFIGS, CLUSTER)
        results = await context.broker.controller.decide(decide, dry_run=request.validate_only)
    except ApiError as error:
        results = [wire.EntryData(error.code, error.message, e.entity) for e in request.entries]
    return wire.Response(entries=results)


def _alter(editor: TableEditor, entry: wire.RequestedEntryData, occurrences: int) -> wire.EntryData:
    changes = {each.key: None if each.remove else each.value for each in entry.ops}
    try:
        if occurrences > 1 or len(changes) < len(entry.ops):
            message = "The request names this entity, or one of its quotas, more than once."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        alter_quotas(editor, parse_entity(_parts(entry)), changes)
    except ApiError as error:
        return wire.EntryData(error.code, error.message, entry.entity)
    return wire.EntryData(ErrorCode.NONE, None, entry.entity)


def _parts(entry: wire.RequestedEntryData) -> list[tuple[str, str | None]]:
    return [(each.entity_type, each.entity_name) for each in entry.entity]
