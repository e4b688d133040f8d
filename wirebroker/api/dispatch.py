"""Dispatches each request to its handler. Every `api` module with a `handle` serves one API."""

import importlib
import math
import pkgutil
from collections.abc import Awaitable, Mapping
from functools import partial
from typing import Any, cast

import wirebroker.api
from wirebroker.api import api_versions
from wirebroker.api.delayed_response import DelayedResponse, Reply
from wirebroker.api.forwarding import await_metadata_propagation, forward
from wirebroker.api.large_requests import SLICE_SIZE
from wirebroker.api.request_context import (
    MAX_REQUEST_ELEMENTS,
    Api,
    BrokerServices,
    Caller,
    CloseConnection,
    Handler,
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
from wirebroker.protocol.frames import RequestHeader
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
    is_closed = False

    def __init__(self, listener: str) -> None:
        self.listener = listener

    def implicit_session(self, partitions: int) -> None:
        return

    async def yield_if_due(self) -> None:
        return

    async def flush(self) -> None:
        return

    async def wait(
        self, condition: Condition, timeout_ms: float = math.inf, *, yielding: bool = False
    ) -> None:
        await wait(condition, timeout_ms)


class _ResolvedHeader:
    """What a request header resolves to. Most requests have the same one as the last."""

    __slots__ = ("api", "codec", "context", "handler")

    def __init__(
        self, broker: BrokerServices, caller: Caller, header: RequestHeader, frame: memoryview
    ) -> None:
        api = broker.apis.get(header.api_key)
        if api is None or not (api.advertised or is_inter_broker_caller(broker, caller)):
            raise MalformedMessage(f"API key {header.api_key} is not one that this broker serves")
        if not api.advertised and broker.peers.is_other_cluster(header.client_id):
            raise CloseConnection(f"{header.client_id!r} is a broker of another cluster")
        if header.version not in (served := api.request.VERSIONS):
            raise MalformedMessage(
                f"{api.request.NAME} v{header.version} is outside v{served[0]} to v{served[-1]}"
            )
        self.api = api
        self.codec = frames.ServerCodec(api.request, header, frame)
        self.handler = _handler_of(api)
        self.context = RequestContext(broker, caller, header.version, header.client_id)


class Dispatcher:
    """Serves one connection's requests, one at a time."""

    __slots__ = ("_broker", "_caller", "_resolved", "_size")

    def __init__(self, broker: BrokerServices, caller: Caller) -> None:
        self._broker = broker
        self._caller = caller
        self._resolved: _ResolvedHeader | None = None
        self._size = 0  # Of the current request.

    @property
    def api_key(self) -> int | None:
        """That of the current request."""
        return self._resolved.api.request.KEY if self._resolved else None

    async def dispatch(self, frame: memoryview) -> list[Chunk] | DelayedResponse:
        """On `MalformedMessage` or `CloseConnection` the caller must disconnect."""
        broker, caller, resolved = self._broker, self._caller, self._resolved
        if authenticator := caller.authenticator:
            if authenticator.expects_raw_token:
                return await _handle_raw_sasl_token(broker, authenticator, frame)
            if reason := authenticator.rejection_reason(int.from_bytes(frame[:2])):
                raise CloseConnection(reason)
        if not (resolved and resolved.codec.accept(frame)):
            header = RequestHeader(frame)
            if refusal := api_versions.refuse_unknown_version(header.api_key, header.version):
                return frames.write_response(refusal, 0, header.correlation_id)
            resolved = self._resolved = _ResolvedHeader(broker, caller, header, frame)
            if not broker.ready.is_set() and resolved.api.advertised and not resolved.api.is_sasl:
                await broker.ready.wait()
        self._size, resolved.context.denials = len(frame), 0
        request = resolved.codec.decode(frame, MAX_REQUEST_ELEMENTS)
        if not resolved.api.pipelined:
            await caller.flush()
        if broker.interceptor and broker.interceptor.is_enabled:
            reply = await broker.interceptor.serve(resolved.context, request, self._serve)
        else:
            reply = await self._serve(request)
        if (
            not resolved.api.pipelined
            and isinstance(reply, Message)
            and resolved.codec.longest_array(reply) > SLICE_SIZE
        ):
            return await resolved.codec.encode_in_steps(reply, caller.yield_if_due)
        return self.encode(reply)

    def _serve(self, request: ApiRequest[Any]) -> Awaitable[Reply]:
        resolved = self._resolved
        assert resolved is not None
        if not resolved.api.advertised and (code := _inter_broker_error(resolved.context)):
            return _refuse(request, code)
        if self._broker.quotas.limits and not resolved.api.is_sasl:
            return serve_with_quotas(resolved.context, request, self._size, resolved.handler)
        return resolved.handler(resolved.context, request)

    def encode(self, reply: Reply) -> list[Chunk] | DelayedResponse:
        """The bytes of the response to the current request, unless it is delayed."""
        if isinstance(reply, Message):
            assert self._resolved is not None
            return self._resolved.codec.encode(reply)
        return reply or []


async def _refuse(request: ApiRequest[Any], code: ErrorCode) -> Message:
    return cast(Message, request.RESPONSE(error_code=code))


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
    reply = await _handler_of(broker.apis[request.KEY])(context, request)
    return cast(ResponseT, await context.await_response(reply))


def _inter_broker_error(context: RequestContext) -> ErrorCode:
    """Only a broker may call the APIs that are not advertised to clients."""
    broker = context.broker
    if broker.authorizer and not (broker.metadata.has_image or broker.controller.is_active):
        return ErrorCode.NOT_CONTROLLER  # It has no ACLs to check against yet.
    denial = context.denial(AclOperation.CLUSTER_ACTION, CLUSTER)
    return denial.code if denial else ErrorCode.NONE


def _handler_of(api: Api) -> Handler[Any]:
    return partial(_change_metadata, api) if api.changes_metadata else api.handler


async def _change_metadata(api: Api, context: RequestContext, request: ApiRequest[Any]) -> Reply:
    response: Reply = await forward(context, request)
    if response is None:
        response = await api.handler(context, request)
    await await_metadata_propagation(context)
    return response
