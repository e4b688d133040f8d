"""The server and client sides of the TLS handshake, built from a listener's settings."""

import ssl

from wirebroker.config.security_views import TlsSettings
from wirebroker.host.network import Channel
from wirebroker.security.resources import ANONYMOUS, Principal
from wirebroker.security.sasl.exchange import AuthenticationFailed
from wirebroker.security.tls.channel import TlsChannel
from wirebroker.security.tls.contexts import client_context, server_context
from wirebroker.security.tls.principals import PrincipalMapper, distinguished_name


class TlsServer:
    def __init__(self, settings: TlsSettings, *, maps_principals: bool) -> None:
        self._context = server_context(settings)
        self._mapper = (
            PrincipalMapper(settings.ssl_principal_mapping_rules) if maps_principals else None
        )

    async def accept(self, inner: Channel) -> tuple[Channel, Principal]:
        channel = TlsChannel(inner, self._context)
        certificate = await _handshake(channel)
        if certificate is None or self._mapper is None:
            return channel, ANONYMOUS
        name = distinguished_name(certificate)
        if (user := self._mapper.user_name(name)) is None:
            raise AuthenticationFailed(f"no rule in ssl.principal.mapping.rules matches {name!r}")
        return channel, Principal.user(user)


class TlsClient:
    def __init__(self, settings: TlsSettings) -> None:
        self._context = client_context(settings)

    async def open(self, inner: Channel, server: str) -> Channel:
        channel = TlsChannel(inner, self._context, server)
        await _handshake(channel)
        return channel


async def _handshake(channel: TlsChannel) -> bytes | None:
    try:
        return await channel.handshake()
    except ssl.SSLCertVerificationError as error:
        message = f"its certificate is not trusted ({error.verify_message}); see ssl.truststore.*"
        raise AuthenticationFailed(message) from None
    except ssl.SSLError as error:
        cause = str(error.reason).replace("_", " ").lower()
        hint = "; is it set to use TLS?" if "version number" in cause else ""
        raise AuthenticationFailed(f"the TLS handshake failed: {cause}{hint}") from None
