"""A listener's TLS and SASL settings. They are read once, when the broker starts."""

from typing import Final, TypeVar

from wirebroker.config import definitions
from wirebroker.config.broker_values import BrokerValues
from wirebroker.config.values import parse
from wirebroker.config.views import View


class ListenerView:
    """Filled from listener.name.NAME.MECHANISM.x, else listener.name.NAME.x, else x."""


class TlsSettings(ListenerView):
    ssl_cipher_suites: tuple[str, ...]
    ssl_client_auth: str
    ssl_enabled_protocols: tuple[str, ...]
    ssl_endpoint_identification_algorithm: str
    ssl_key_password: str | None
    ssl_keystore_certificate_chain: str | None
    ssl_keystore_key: str | None
    ssl_keystore_location: str | None
    ssl_keystore_password: str | None
    ssl_keystore_type: str
    ssl_principal_mapping_rules: str
    ssl_truststore_certificates: str | None
    ssl_truststore_location: str | None
    ssl_truststore_password: str | None
    ssl_truststore_type: str


class SaslSettings(ListenerView):
    connections_max_reauth_ms: int
    sasl_enabled_mechanisms: tuple[str, ...]
    sasl_jaas_config: str | None
    sasl_mechanism_inter_broker_protocol: str
    sasl_server_callback_handler_class: str | None
    sasl_server_max_receive_size: int


class OAuthSettings(ListenerView):
    sasl_oauthbearer_allow_unverified_audience: bool
    sasl_oauthbearer_allow_unverified_issuer: bool
    sasl_oauthbearer_clock_skew_seconds: int
    sasl_oauthbearer_expected_audience: tuple[str, ...]
    sasl_oauthbearer_expected_issuer: str | None
    sasl_oauthbearer_jwks_endpoint_refresh_ms: int
    sasl_oauthbearer_jwks_endpoint_url: str | None
    sasl_oauthbearer_jwt_validator_class: str
    sasl_oauthbearer_sub_claim_name: str


class JavaClassSettings(ListenerView):
    principal_builder_class: str | None
    ssl_engine_factory_class: str | None


class AuthenticationSettings(View):
    connection_authentication_timeout_ms: int
    connection_failed_authentication_delay_ms: int


class TokenSettings(View):
    delegation_token_expiry_time_ms: int
    delegation_token_max_lifetime_ms: int
    delegation_token_secret_key: str | None


class QuotaSettings(View):
    controller_quota_window_num: int
    controller_quota_window_size_seconds: int
    quota_window_num: int
    quota_window_size_seconds: int


ViewT = TypeVar("ViewT", bound=ListenerView)

LISTENER_SETTINGS: Final = frozenset(
    attribute.replace("_", ".")
    for view in ListenerView.__subclasses__()
    for attribute in view.__annotations__
)


def listener_prefix(listener: str, mechanism: str = "") -> str:
    return f"listener.name.{listener}.{mechanism and f'{mechanism}.'}".lower()


def for_listener(
    broker: BrokerValues, view: type[ViewT], listener: str, mechanism: str = ""
) -> ViewT:
    filled, prefixes = view(), (listener_prefix(listener, mechanism), listener_prefix(listener))
    for attribute in view.__annotations__:
        name = attribute.replace("_", ".")
        text = next(
            (broker.originals[p + name] for p in prefixes if p + name in broker.originals), None
        )
        value = broker[name] if text is None else parse(definitions.BROKER[name], text)
        setattr(filled, attribute, value)
    return filled
