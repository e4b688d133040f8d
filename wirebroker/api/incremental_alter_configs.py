"""IncrementalAlterConfigs: edits the settings that it names, and keeps the rest (KIP-339).

Each resource succeeds or fails by itself, and as a whole.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Final, NamedTuple

from wirebroker.api.call import Call, handles
from wirebroker.api.describe_configs import check_is_this_broker, resource_of
from wirebroker.cluster.draft import Draft
from wirebroker.cluster.overrides import ALL_BROKERS, Edit, Operation, SettingsEditor
from wirebroker.config import loggers
from wirebroker.config.catalogue import Resource
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import incremental_alter_configs as wire

MAX_RESOURCES_PER_REQUEST: Final = 10_000


class Outcome(NamedTuple):
    code: ErrorCode = ErrorCode.NONE
    message: str | None = None


@handles(wire.Request, changes_metadata=True)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    outcomes = await alter(call, request, from_scratch=False)
    responses = [
        wire.AlterConfigsResourceResponse(*outcome, asked.resource_type, asked.resource_name)
        for asked, outcome in zip(request.resources, outcomes, strict=True)
    ]
    return wire.Response(responses=responses)


async def alter(call: Call, request: wire.Request, *, from_scratch: bool) -> list[Outcome]:
    """An outcome for each resource, in order."""
    settings, resources = call.broker.settings, request.resources
    mentions = Counter((asked.resource_type, asked.resource_name) for asked in resources)

    def alter_one(editor: SettingsEditor, asked: wire.AlterConfigsResource) -> Outcome:
        try:
            if mentions[asked.resource_type, asked.resource_name] > 1:
                raise _invalid("The request names this resource more than once.")
            kind, name, edits = resource_of(asked.resource_type), asked.resource_name, _edits(asked)
            if kind == Resource.BROKER_LOGGER or (kind == Resource.BROKER and name != ALL_BROKERS):
                check_is_this_broker(call, name)
            if kind != Resource.BROKER_LOGGER:
                editor.alter(kind, name, edits, from_scratch=from_scratch)
            elif from_scratch:
                raise _invalid("Log levels are altered with IncrementalAlterConfigs.")
            else:
                loggers.set_levels(_levels(edits), validate_only=request.validate_only)
        except ApiError as error:
            return Outcome(error.code, error.message)
        return Outcome()

    def decide(draft: Draft) -> list[Outcome]:
        if len(resources) > MAX_RESOURCES_PER_REQUEST:
            message = f"A request may alter at most {MAX_RESOURCES_PER_REQUEST} resources."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        editor = SettingsEditor(draft, settings)
        return [alter_one(editor, asked) for asked in resources]

    try:
        outcomes = await call.broker.controller.decide(decide, dry_run=request.validate_only)
    except ApiError as error:
        return [Outcome(error.code, error.message)] * len(resources)
    for asked, outcome in zip(resources, outcomes, strict=True):
        if not (outcome.code or request.validate_only):
            stored = (c.name for c in asked.configs if c.config_operation != Operation.DELETE)
            settings.report_idle(asked.resource_type, stored)
    return outcomes


def _edits(asked: wire.AlterConfigsResource) -> list[Edit]:
    edits: dict[str, Edit] = {}
    for config in asked.configs:
        if config.name in edits:
            raise _invalid(f"The request names {config.name} more than once.")
        if config.config_operation not in tuple(Operation):
            raise _invalid(f"{config.config_operation} is not an operation on a setting.")
        operation = Operation(config.config_operation)
        if config.value is None and operation != Operation.DELETE:
            raise _invalid(f"The value of {config.name} may not be null.")
        edits[config.name] = Edit(config.name, operation, config.value or "")
    return list(edits.values())


def _levels(edits: Sequence[Edit]) -> dict[str, str | None]:
    if any(edit.operation not in (Operation.SET, Operation.DELETE) for edit in edits):
        raise _invalid("A log level is not a list: use SET or DELETE.")
    return {edit.name: edit.text if edit.operation == Operation.SET else None for edit in edits}


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)
