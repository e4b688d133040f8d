"""IncrementalAlterConfigs: changes the named dynamic configs, and keeps the rest (KIP-339).

Each resource is altered atomically, and independently of the others.
"""

from collections import Counter
from collections.abc import Sequence
from copy import copy
from typing import Any, Final, NamedTuple

from wirebroker.api.admin.describe_configs import (
    acl_resource,
    check_is_this_broker,
    parse_resource_type,
)
from wirebroker.api.forwarding import await_metadata_propagation, forward
from wirebroker.api.large_requests import decide_in_slices
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config import loggers
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.controller.dynamic_configs import ConfigEdit, ConfigEditor, ConfigOperation
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import ALL_BROKERS
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import alter_configs
from wirebroker.protocol.messages import incremental_alter_configs as wire
from wirebroker.security import resources as rights

MAX_RESOURCES_PER_REQUEST: Final = 10_000

Request = wire.Request | alter_configs.Request


class AlterResult(NamedTuple):
    code: int = ErrorCode.NONE
    message: str | None = None


@handles(wire.Request, forwards_itself=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    outcomes = await alter(context, request, request.resources)
    responses = [
        wire.AlterConfigsResourceResponse(
            *outcome, requested.resource_type, requested.resource_name
        )
        for requested, outcome in zip(request.resources, outcomes, strict=True)
    ]
    return wire.Response(responses=responses)


async def alter(
    context: RequestContext, request: Request, resources: Sequence[wire.AlterConfigsResource]
) -> list[AlterResult]:
    """A result for each resource, in order. `resources` are the request's, in incremental form."""
    if len(resources) > MAX_RESOURCES_PER_REQUEST:
        message = f"A request may alter at most {MAX_RESOURCES_PER_REQUEST} resources."
        return [AlterResult(ErrorCode.POLICY_VIOLATION, message)] * len(resources)
    outcomes = {} if context.is_forwarded else _process_locally(context, request, resources)
    if rest := [index for index in range(len(resources)) if index not in outcomes]:
        remainder: Any = copy(request)
        remainder.resources = [request.resources[index] for index in rest]
        if (reply := await forward(context, remainder)) is not None:
            decided = [AlterResult(each.error_code, each.error_message) for each in reply.responses]
        else:
            decided = await _decide(context, request, [resources[index] for index in rest])
        outcomes.update(zip(rest, decided, strict=True))
        await await_metadata_propagation(context)
    return [outcomes[index] for index in range(len(resources))]


def _process_locally(
    context: RequestContext, request: Request, resources: Sequence[wire.AlterConfigsResource]
) -> dict[int, AlterResult]:
    """Do what only this broker can: set its loggers, and validate against its static settings."""
    occurrences = Counter(
        (requested.resource_type, requested.resource_name) for requested in resources
    )
    validator = ConfigEditor(
        MetadataDelta(context.image, context.broker.settings, context.broker.host.random)
    )
    from_scratch, outcomes = isinstance(request, alter_configs.Request), {}
    for index, requested in enumerate(resources):
        try:
            if occurrences[requested.resource_type, requested.resource_name] > 1:
                raise _invalid("The request names this resource more than once.")
            kind, name, edits = (
                parse_resource_type(requested.resource_type),
                requested.resource_name,
                _edits(requested),
            )
            context.authorize(rights.AclOperation.ALTER_CONFIGS, acl_resource(kind, name))
            if kind == ConfigResourceType.BROKER and name != ALL_BROKERS:
                check_is_this_broker(context, name)
                validator.alter(kind, name, edits, from_scratch=from_scratch)
            elif kind == ConfigResourceType.BROKER_LOGGER:
                check_is_this_broker(context, name)
                if from_scratch:
                    raise _invalid("Log levels are altered with IncrementalAlterConfigs.")
                loggers.set_levels(_levels(edits), validate_only=request.validate_only)
                outcomes[index] = AlterResult()
        except ApiError as error:
            outcomes[index] = AlterResult(error.code, error.message)
    return outcomes


async def _decide(
    context: RequestContext, request: Request, resources: Sequence[wire.AlterConfigsResource]
) -> list[AlterResult]:
    from_scratch = isinstance(request, alter_configs.Request)
    uncommitted = Counter[int]() if request.validate_only else None

    def alter_one(editor: ConfigEditor, requested: wire.AlterConfigsResource) -> AlterResult:
        try:
            kind = parse_resource_type(requested.resource_type)
            context.authorize(
                rights.AclOperation.ALTER_CONFIGS, acl_resource(kind, requested.resource_name)
            )
            editor.alter(
                kind, requested.resource_name, _edits(requested), from_scratch=from_scratch
            )
        except ApiError as error:
            return AlterResult(error.code, error.message)
        return AlterResult()

    def decide(
        part: Sequence[wire.AlterConfigsResource], delta: MetadataDelta
    ) -> list[AlterResult]:
        editor = ConfigEditor(delta, trusts_brokers=context.is_forwarded, uncommitted=uncommitted)
        outcomes = [alter_one(editor, requested) for requested in part]
        editor.finish()
        return outcomes

    outcomes = await decide_in_slices(
        context,
        decide,
        resources,
        lambda _, error: AlterResult(error.code, error.message),
        dry_run=request.validate_only,
    )
    for requested, outcome in zip(resources, outcomes, strict=True):
        if not (outcome.code or request.validate_only):
            stored = (
                c.name for c in requested.configs if c.config_operation != ConfigOperation.DELETE
            )
            context.broker.settings.warn_if_no_effect(requested.resource_type, stored)
    return outcomes


def _edits(requested: wire.AlterConfigsResource) -> list[ConfigEdit]:
    edits: dict[str, ConfigEdit] = {}
    for config in requested.configs:
        if config.name in edits:
            raise _invalid(f"The request names {config.name} more than once.")
        if config.config_operation not in tuple(ConfigOperation):
            raise _invalid(f"{config.config_operation} is not a config operation.")
        operation = ConfigOperation(config.config_operation)
        if config.value is None and operation != ConfigOperation.DELETE:
            raise _invalid(f"The value of {config.name} may not be null.")
        edits[config.name] = ConfigEdit(config.name, operation, config.value or "")
    return list(edits.values())


def _levels(edits: Sequence[ConfigEdit]) -> dict[str, str | None]:
    if any(edit.operation not in (ConfigOperation.SET, ConfigOperation.DELETE) for edit in edits):
        raise _invalid("A log level is not a list: use SET or DELETE.")
    return {
        edit.name: edit.value if edit.operation == ConfigOperation.SET else None for edit in edits
    }


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)
