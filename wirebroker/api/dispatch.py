"""Dispatches each request to its handler. Every `api` module with a `handle` serves one API."""

import importlib
import math
import pkgutil
from collections.abc import Mapping
from functools import partial
from typing import Any, cast

import wirebroker.api
from wirebroker.api import api_versions
from wirebroker.api.forwarding import await_metadata_propagation, forward
from wirebroker.api.request_context import (
    MAX_REQUEST_ELEMENTS,
    Api,
    BrokerServices,
    Caller,
    CloseConnection,
    RequestContext,
    is_inter_broker_caller,
)
from wirebroker.api.security.sasl_requests import delay_failed_authentication
from wirebroker.api.throttling import serve_with_quotas
from wirebroker.host.network import Chunk
from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, Message, ResponseT
from wirebroker.security.resources import CLUSTER, LOCAL_BROKER, AclOperation
from wirebroker.security.sasl.authenticator import SaslAuthenticator


def find_apis() -> Mapping[int, Api]:
    found = pkgutil.walk_packages(wirebroker.api.__path__, "wirebroker.api.")
    modules = (importlib.import_module(each.name) for each in found)
    apis: list[Api] = [module.handle for module in modules if hasattr(module, "handle")]
    return {api.request.KEY: api for api in sorted(apis, key=lambda api: api.request.KEY)}


class LocalCaller:
    """The broker calling itself. It has no responses to flush, and nothing queues behind it."""

    address = "127.0.0.1"
    principal = LOCAL_BROKER
    authenticator = None
    throttle_ms = 0
    records_budget_bytes = 2**31 - 1

    def __init__(self, listener: str) -> None:
        self.listener = listener

    async def yield_if_due(self) -> None:
        return

    async def flush(self) -> None:
        return

    async def wait(
        self, condition: Condition, timeout_ms: float = math.inf, *, yielding: bool = False
    ) -> None:
        await wait(condition, timeout_ms)


async def dispatch_frame(broker: BrokerServices, caller: Caller, frame: memoryview) -> list[Chunk]:
    """Serve one request. On `MalformedMessage` or `CloseConnection` the caller must disconnect."""
    if authenticator := caller.authenticator:
        if authenticator.expects_raw_token:
            return await _handle_raw_sasl_token(broker, authenticator, frame)
        if reason := authenticator.rejection_reason(int.from_bytes(frame[:2])):
            raise CloseConnection(reason)
    header = frames.read_request_header(frame)
    api, version = broker.apis.get(header.api_key), header.version
    if api is None or not (api.advertised or is_inter_broker_caller(broker, caller)):
        raise MalformedMessage(f"API key {header.api_key} is not one that this broker serves")
    if not api.advertised and broker.peers.is_other_cluster(header.client_id):
        raise CloseConnection(f"{header.client_id!r} is a broker of another cluster")
    if version not in api.request.VERSIONS:
        if api is api_versions.handle:
            return frames.write_response(
                api_versions.unsupported_version_response(), 0, header.correlation_id
            )
        served = api.request.VERSIONS
        raise MalformedMessage(
            f"{api.request.NAME} v{version} is outside v{served[0]} to v{served[-1]}"
        )
    request = frames.read_request(api.request, header, frame, MAX_REQUEST_ELEMENTS)
    if not broker.ready.is_set() and api.advertised and not api.is_sasl:
        await broker.ready.wait()
    if not api.pipelined:
        await caller.flush()
    context = RequestContext(broker, caller, version, header.client_id)
    if broker.interceptor and broker.interceptor.is_enabled:
        response = await broker.interceptor.serve(
            context, request, partial(_respond, api, context, len(frame))
        )
    else:
        response = await _respond(api, context, len(frame), request)
    if response is None:
        return []
    return frames.write_response(response, version, header.correlation_id)


async def _respond(
    api: Api, context: RequestContext, size: int, request: ApiRequest[Any]
) -> Message | None:
    if not api.advertised and (code := _inter_broker_error(context)):
        return cast(Message, request.RESPONSE(error_code=code))
    if context.broker.quotas.limits and not api.is_sasl:
        return await serve_with_quotas(
            context, request, size, partial(_serve, api, context, request)
        )
    if api.changes_metadata:
        return await _serve(api, context, request)
    return await api.handler(context, request)


async def _handle_raw_sasl_token(
    broker: BrokerServices, authenticator: SaslAuthenticator, message: memoryview
) -> list[Chunk]:
    """SASL after SaslHandshake v0: tokens have no header, and a failure can only disconnect."""
    try:
        reply = await authenticator.authenticate(bytes(message))
    except ApiError:
        await delay_failed_authentication(broker)
        return []
    return [frames.LENGTH.pack(len(reply)), reply]


async def dispatch_local(
    broker: BrokerServices, caller: LocalCaller, request: ApiRequest[ResponseT]
) -> ResponseT:
    context = RequestContext(broker, caller, request.VERSIONS[-1], client_id="")
    return cast(ResponseT, await _serve(broker.apis[request.KEY], context, request))


def _inter_broker_error(context: RequestContext) -> ErrorCode:
    """Only a broker may call the APIs that are not advertised to clients."""
    broker = context.broker
    if broker.authorizer and not (broker.metadata.has_image or broker.controller.is_active):
        return ErrorCode.NOT_CONTROLLER  # It has no ACLs to check against yet.
    denial = context.denial(AclOperation.CLUSTER_ACTION, CLUSTER)
    return denial.code if denial else ErrorCode.NONE


async def _serve(api: Api, context: RequestContext, request: ApiRequest[Any]) -> Message | None:
    if not api.changes_metadata:
        return await api.handler(context, request)
    response: Message | None = await forward(context, request)
    if response is None:
        response = await api.handler(context, request)
    await await_metadata_propagation(context)
    return response
