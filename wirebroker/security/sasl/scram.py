"""SCRAM (RFC 5802): each side proves that it knows the password, and neither sends it."""

import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from functools import cache, partial

from wirebroker.security.resources import Principal
from wirebroker.security.sasl.exchange import (
    Authentication,
    AuthenticationFailed,
    SaslContext,
    SaslExchange,
    SaslStep,
    ScramCredential,
    SendToken,
    as_text,
)

MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"
HASHES = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
MIN_ITERATIONS, MAX_ITERATIONS = 4096, 16_384

_MAX_MESSAGE_BYTES = 16 * 1024
_BASE64 = r"(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
# Kafka's grammar is narrower than the RFC's: ASCII only, and no "y" for channel binding.
_NAME, _VALUE, _NONCE = r"(?:[^\0=,]|=2C|=3D)+", r"[^\0,]+", r"[!-+\--~]+"
_CLIENT_FIRST = re.compile(
    rf"(n,(?:a=({_NAME}))?,)((?:m={_VALUE},)?n=({_NAME}),r=({_NONCE})((?:,[A-Za-z]+={_VALUE})*))"
)
_SERVER_FIRST = re.compile(rf"r=([^,]+),s=({_BASE64}),i=([0-9]{{1,5}})")
_CLIENT_FINAL = re.compile(rf"(c=({_BASE64}),r=([^,]+)(?:,[A-Za-z]+={_VALUE})*),p=({_BASE64})")


def credential_of(mechanism: str, salted: bytes, salt: bytes, iterations: int) -> ScramCredential:
    name = HASHES[mechanism]
    stored_key = hashlib.new(name, hmac.digest(salted, b"Client Key", name)).digest()
    return ScramCredential(salt, iterations, stored_key, hmac.digest(salted, b"Server Key", name))


def _derive(mechanism: str, password: str) -> ScramCredential:
    salt = secrets.token_bytes(16)
    salted = _salted(mechanism, password, salt, MIN_ITERATIONS)
    return credential_of(mechanism, salted, salt, MIN_ITERATIONS)


def _salted(mechanism: str, password: str, salt: bytes, iterations: int) -> bytes:
    return hashlib.pbkdf2_hmac(HASHES[mechanism], password.encode(), salt, iterations)


class Scram:
    def __init__(self, mechanism: str, broker_account: tuple[str, str] | None = None) -> None:
        """`broker_account` is the inter-broker user name and password.

        Brokers must authenticate before they have any metadata, so it is accepted until a
        credential is stored for that name.
        """
        self.name = mechanism
        self._broker_credentials = (
            {broker_account[0]: _derive(mechanism, broker_account[1])} if broker_account else {}
        )
        self._pepper = secrets.token_bytes(32)

    def __call__(self, context: SaslContext) -> SaslExchange:
        return _Exchange(self, context).step

    async def look_up(
        self, context: SaslContext, user: str, is_token: bool
    ) -> tuple[ScramCredential, Authentication]:
        if is_token:
            if token := await context.token(user):
                return await context.run_in_thread(partial(_derive, self.name, token[0])), token[1]
        else:
            stored = await context.credential(
                self.name, user, waits=user not in self._broker_credentials
            )
            if credential := stored or self._broker_credentials.get(user):
                return credential, Authentication(Principal.user(user))
        # An unknown user fails at the last step, with the same message as a wrong password.
        salt = hmac.digest(self._pepper, user.encode(), "sha256")[:16]
        return ScramCredential(salt, MIN_ITERATIONS, b"", b""), Authentication(Principal.user(user))


class _Exchange:
    def __init__(self, scram: Scram, context: SaslContext) -> None:
        self._scram = scram
        self._context = context
        self._transcript = ""

    async def step(self, message: bytes) -> SaslStep:
        if len(message) > _MAX_MESSAGE_BYTES:
            raise AuthenticationFailed(f"a SCRAM message has at most {_MAX_MESSAGE_BYTES} bytes")
        if not message.isascii():
            raise AuthenticationFailed(
                "a SCRAM user name or message may have only ASCII characters"
            )
        text = as_text(message)
        return self._finish(text) if self._transcript else await self._begin(text)

    async def _begin(self, text: str) -> SaslStep:
        if not (first := _CLIENT_FIRST.fullmatch(text)):
            raise AuthenticationFailed("the first SCRAM message is malformed")
        self._header, authorization_id, bare, name, nonce, extensions = first.groups()
        if authorization_id and authorization_id != name:
            raise AuthenticationFailed("a user cannot act as another")
        user = name.replace("=2C", ",").replace("=3D", "=")
        is_token = "tokenauth=true" in extensions.lower().split(",")
        self._credential, self._authentication = await self._scram.look_up(
            self._context, user, is_token
        )
        self._nonce = nonce + secrets.token_hex(16)
        salt, iterations, _, _ = self._credential
        reply = f"r={self._nonce},s={_text(salt)},i={iterations}"
        self._transcript = f"{bare},{reply}"
        return SaslStep(reply.encode())

    def _finish(self, text: str) -> SaslStep:
        if not (final := _CLIENT_FINAL.fullmatch(text)):
            raise AuthenticationFailed("the last SCRAM message is malformed")
        without_proof, header, nonce, proof = final.groups()
        name, (_, _, stored_key, server_key) = HASHES[self._scram.name], self._credential
        auth_message = f"{self._transcript},{without_proof}".encode()
        client_key = _xor(b64decode(proof), hmac.digest(stored_key, auth_message, name))
        if not (
            hmac.compare_digest(hashlib.new(name, client_key).digest(), stored_key)
            and b64decode(header) == self._header.encode()
            and nonce.endswith(self._nonce)  # librdkafka before 2.6.1 repeats its own part.
        ):
            message = f"invalid credentials with SASL mechanism {self._scram.name}"
            raise AuthenticationFailed(message, self._authentication.principal.name)
        return SaslStep(
            f"v={_text(hmac.digest(server_key, auth_message, name))}".encode(), self._authentication
        )


class ScramClient:
    def __init__(self, mechanism: str) -> None:
        self._hash = HASHES[mechanism]
        self._salted = cache(partial(_salted, mechanism))  # Slow by design; salts rarely change.

    async def log_in(self, converse: SendToken, user: str, password: str) -> None:
        own_nonce = secrets.token_hex(16)
        bare = f"n={user.replace('=', '=3D').replace(',', '=2C')},r={own_nonce}"
        challenge = as_text(await converse(f"n,,{bare}".encode()))
        first = _SERVER_FIRST.fullmatch(challenge)
        if not first or not first[1].startswith(own_nonce) or int(first[3]) < MIN_ITERATIONS:
            raise AuthenticationFailed("its SCRAM challenge is malformed")
        salted = self._salted(password, b64decode(first[2]), int(first[3]))
        without_proof = f"c={_text(b'n,,')},r={first[1]}"
        auth_message = f"{bare},{challenge},{without_proof}".encode()
        client_key = hmac.digest(salted, b"Client Key", self._hash)
        signature = hmac.digest(
            hashlib.new(self._hash, client_key).digest(), auth_message, self._hash
        )
        reply = await converse(f"{without_proof},p={_text(_xor(client_key, signature))}".encode())
        expected = hmac.digest(
            hmac.digest(salted, b"Server Key", self._hash), auth_message, self._hash
        )
        if not hmac.compare_digest(reply, f"v={_text(expected)}".encode()):
            raise AuthenticationFailed("it could not prove that it knows the password")


def _xor(one: bytes, other: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(one, other, strict=False))


def _text(data: bytes) -> str:
    return b64encode(data).decode()
