"""OAUTHBEARER (RFC 7628): a JSON Web Token, signed by a key in the issuer's key set."""

import json
import logging
import math
import re
import threading
import time
from functools import partial
from http.client import HTTPException
from urllib.parse import urlsplit
from urllib.request import urlopen

import jwt

from wirebroker.config.security_views import OAuthSettings
from wirebroker.config.values import SettingError
from wirebroker.security.resources import Principal
from wirebroker.security.sasl.exchange import (
    Authentication,
    AuthenticationFailed,
    SaslContext,
    SaslExchange,
    SaslStep,
    as_text,
)

logger = logging.getLogger("wirebroker.clients")

_URL = "sasl.oauthbearer.jwks.endpoint.url"
_MESSAGE = re.compile(r"n,(?:a=([^,]*))?,\x01((?:[A-Za-z]+=[^\x01]*\x01)+)\x01")
_ALGORITHMS = [family + bits for family in ("RS", "PS", "ES") for bits in ("256", "384", "512")]
_ALGORITHMS += ["EdDSA"]  # Never HS256: a key set is public.
_FETCH_TIMEOUT_S = 3  # Authentication waits for the fetch.
_MAX_KEY_SET_BYTES = 1024 * 1024
_MIN_FETCH_INTERVAL_S = 5  # Rate-limited, since any client can name an unknown key.
_UNREADABLE = (OSError, HTTPException, ValueError, TypeError, AttributeError, jwt.PyJWTError)


class OAuthBearer:
    def __init__(self, settings: OAuthSettings) -> None:
        _check(settings)
        self._settings = settings
        self._url = settings.sasl_oauthbearer_jwks_endpoint_url or ""
        self._fetched_s = time.monotonic()
        self._refreshing = threading.Lock()
        try:
            self._keys = self._fetch()
        except _UNREADABLE as error:
            raise SettingError(f"{_URL} gives no key set ({error}): check it.") from None

    def __call__(self, context: SaslContext) -> SaslExchange:
        failure = None

        async def step(message: bytes) -> SaslStep:
            nonlocal failure
            if failure:  # The RFC has the client answer an error before authentication fails.
                raise failure
            try:
                return SaslStep(b"", await self._validate_token(context, as_text(message)))
            except AuthenticationFailed as error:
                failure = error
                return SaslStep(b'{"status":"invalid_token"}')

        return step

    async def _validate_token(self, context: SaslContext, message: str) -> Authentication:
        settings, parts = self._settings, _MESSAGE.fullmatch(message)
        pairs = dict(each.split("=", 1) for each in parts[2].split("\x01")[:-1]) if parts else {}
        scheme, _, token = pairs.get("auth", "").partition(" ")
        if not parts or scheme.lower() != "bearer":
            raise AuthenticationFailed("the OAUTHBEARER message holds no bearer token")
        audience, token = settings.sasl_oauthbearer_expected_audience, token.strip()
        try:
            header = jwt.get_unverified_header(token)
            claims = jwt.decode(
                token,
                (await self._key(context, header.get("kid"))).key,
                _ALGORITHMS,
                options={"require": ["exp", "iat"], "verify_aud": bool(audience)},
                audience=audience or None,
                issuer=settings.sasl_oauthbearer_expected_issuer or None,
                leeway=settings.sasl_oauthbearer_clock_skew_seconds,
            )
            expires_ms = math.floor(float(claims["exp"]) * 1000)
        except (jwt.InvalidIssuerError, jwt.InvalidAudienceError) as error:
            what = "issuer" if isinstance(error, jwt.InvalidIssuerError) else "audience"
            given = jwt.decode(token, options={"verify_signature": False}).get(what[:3])
            message = f"the token's {what}, {given!r:.200}, is not sasl.oauthbearer.expected.{what}"
            raise AuthenticationFailed(message) from None
        except (jwt.PyJWTError, TypeError, ValueError, OverflowError) as error:
            raise AuthenticationFailed(f"the token is not valid: {str(error)[:200]!r}") from None
        name = claims.get(settings.sasl_oauthbearer_sub_claim_name)
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise AuthenticationFailed(
                f"the token has no {settings.sasl_oauthbearer_sub_claim_name} claim"
            )
        if parts[1] and parts[1] != name:
            raise AuthenticationFailed("a user cannot act as another")
        return Authentication(Principal.user(name.strip()), expires_ms)

    async def _key(self, context: SaslContext, key_id: str | None) -> jwt.PyJWK:
        if not self._keys_with_id(key_id) or self._is_due(key_id):
            await context.run_in_thread(partial(self._refresh, key_id))
        if len(named := self._keys_with_id(key_id)) != 1:
            raise AuthenticationFailed("the token's key is not in the key set")
        return named[0]

    def _is_due(self, key_id: str | None) -> bool:
        refresh_s = self._settings.sasl_oauthbearer_jwks_endpoint_refresh_ms / 1000
        due_s = refresh_s if self._keys_with_id(key_id) else min(refresh_s, _MIN_FETCH_INTERVAL_S)
        return time.monotonic() - self._fetched_s > due_s

    def _refresh(self, key_id: str | None) -> None:
        with self._refreshing:  # Clients with the same new key share one fetch.
            if self._is_due(key_id):
                self._fetched_s = time.monotonic()
                try:
                    self._keys = self._fetch()
                except _UNREADABLE as error:
                    logger.warning(
                        "Cannot refresh the keys from %s, so keeping the old: %s", _URL, error
                    )

    def _keys_with_id(self, key_id: str | None) -> list[jwt.PyJWK]:
        return [key for key in self._keys if key_id in (None, key.key_id)]

    def _fetch(self) -> list[jwt.PyJWK]:
        with urlopen(self._url, timeout=_FETCH_TIMEOUT_S) as source:
            content = source.read(_MAX_KEY_SET_BYTES)
        try:
            keys = jwt.PyJWKSet.from_dict(json.loads(content)).keys
        except json.JSONDecodeError as error:
            raise ValueError(f"it is not JSON: {error}") from None
        except jwt.PyJWKSetError:
            raise ValueError('"keys" lists no well-formed RSA, EC or OKP key') from None
        return [key for key in keys if key.public_key_use in (None, "sig")]


def _check(settings: OAuthSettings) -> None:
    url = settings.sasl_oauthbearer_jwks_endpoint_url or ""
    if urlsplit(url).scheme not in ("file", "http", "https"):
        raise SettingError(
            f"OAUTHBEARER needs {_URL}, as a file: or http(s): URL. "
            "wirebroker does not accept unsigned tokens."
        )
    if not (
        settings.sasl_oauthbearer_expected_audience
        or settings.sasl_oauthbearer_allow_unverified_audience
    ):
        raise _unverified("audience")
    if not (
        settings.sasl_oauthbearer_expected_issuer
        or settings.sasl_oauthbearer_allow_unverified_issuer
    ):
        raise _unverified("issuer")
    if not settings.sasl_oauthbearer_jwt_validator_class.endswith(
        (".oauthbearer.DefaultJwtValidator", ".oauthbearer.BrokerJwtValidator")
    ):
        raise SettingError(
            "sasl.oauthbearer.jwt.validator.class is set, but wirebroker runs no Java class: "
            "remove the setting."
        )


def _unverified(claim: str) -> SettingError:
    return SettingError(
        f"OAUTHBEARER needs sasl.oauthbearer.expected.{claim}: set it, or set "
        f"sasl.oauthbearer.allow.unverified.{claim}=true."
    )
