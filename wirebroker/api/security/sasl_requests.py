"""Helpers shared by the SASL handlers, and the broker's implementation of `SaslContext`."""

from base64 import b64encode
from collections.abc import Callable
from typing import TypeVar

import trio

from wirebroker.api.request_context import BrokerServices
from wirebroker.config.security_views import AuthenticationSettings, TokenSettings
from wirebroker.metadata.credentials import credential_in
from wirebroker.metadata.tokens import token_hmac, token_in
from wirebroker.security.sasl.exchange import Authentication, ScramCredential

T = TypeVar("T")


class BrokerSaslContext:
    def __init__(self, broker: BrokerServices) -> None:
        self._broker = broker

    async def run_in_thread(self, work: Callable[[], T]) -> T:
        return await self._broker.host.run_in_thread(work)

    async def credential(self, mechanism: str, user: str, *, waits: bool) -> ScramCredential | None:
        if waits:
            await self._broker.ready.wait()
        return credential_in(self._broker.metadata.image, mechanism, user)

    async def token(self, token_id: str) -> tuple[str, Authentication] | None:
        await self._broker.ready.wait()
        token = token_in(self._broker.metadata.image, token_id)
        key = self._broker.settings.view(TokenSettings).delegation_token_secret_key
        if not (token and key) or token.expires_ms < self._broker.host.wall_ms():
            return None
        authentication = Authentication(
            token.owner._replace(token_authenticated=True), token.expires_ms
        )
        return b64encode(token_hmac(token_id, key)).decode(), authentication


async def delay_failed_authentication(broker: BrokerServices) -> None:
    delay_ms = broker.settings.view(
        AuthenticationSettings
    ).connection_failed_authentication_delay_ms
    await trio.sleep(delay_ms / 1000)
