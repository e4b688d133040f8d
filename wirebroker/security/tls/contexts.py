"""Builds OpenSSL contexts from Kafka's ssl.* settings."""

import re
import secrets
import ssl
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    PrivateFormat,
)

from wirebroker.config.security_views import TlsSettings
from wirebroker.config.values import SettingError, invalid_value
from wirebroker.security.tls.stores import KeyAndChain, load_keystore, load_truststore

_VERSIONS = {"TLSv1.2": ssl.TLSVersion.TLSv1_2, "TLSv1.3": ssl.TLSVersion.TLSv1_3}
_SUITES_OF_1_3 = {
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
}
_CLIENT_AUTH = {
    "none": ssl.CERT_NONE,
    "requested": ssl.CERT_OPTIONAL,
    "required": ssl.CERT_REQUIRED,
}


def server_context(settings: TlsSettings) -> ssl.SSLContext:
    context = _context(ssl.PROTOCOL_TLS_SERVER, settings)
    context.verify_mode = _CLIENT_AUTH[settings.ssl_client_auth]
    if context.verify_mode != ssl.CERT_NONE and not context.cert_store_stats()["x509"]:
        raise SettingError(
            f"ssl.client.auth is {settings.ssl_client_auth}, but there is no truststore: "
            "set ssl.truststore.location, or ssl.truststore.certificates."
        )
    return context


def client_context(settings: TlsSettings) -> ssl.SSLContext:
    context = _context(ssl.PROTOCOL_TLS_CLIENT, settings)
    context.check_hostname = bool(settings.ssl_endpoint_identification_algorithm)
    if not context.cert_store_stats()["x509"]:
        context.load_default_certs()
    return context


def _context(side: "ssl._SSLMethod", settings: TlsSettings) -> ssl.SSLContext:
    context = ssl.SSLContext(side)
    context.options |= ssl.OP_NO_RENEGOTIATION
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Java trusts all that is in the store.
    _limit_ciphers(context, settings.ssl_enabled_protocols, settings.ssl_cipher_suites)
    try:
        has_key = settings.ssl_keystore_key or settings.ssl_keystore_location
        if has_key or side == ssl.PROTOCOL_TLS_SERVER:
            _load_identity(context, load_keystore(settings))
        if trusted := load_truststore(settings):
            context.load_verify_locations(
                cadata=b"".join(c.public_bytes(Encoding.DER) for c in trusted)
            )
    except OSError as error:
        raise SettingError(f"OpenSSL refuses the key or a certificate: {error}.") from None
    return context


def _load_identity(context: ssl.SSLContext, identity: KeyAndChain) -> None:
    """Python loads a key only from a file, so write a temporary one with a one-time password."""
    password = secrets.token_hex(32).encode()
    encryption = BestAvailableEncryption(password)
    pem = identity.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption)
    pem += b"".join(each.public_bytes(Encoding.PEM) for each in identity.chain)
    with TemporaryDirectory() as private_directory:
        path = Path(private_directory, "identity.pem")
        path.write_bytes(pem)
        context.load_cert_chain(path, password=password)


def _limit_ciphers(
    context: ssl.SSLContext, protocols: Sequence[str], suites: Sequence[str]
) -> None:
    older = [suite for suite in suites if suite not in _SUITES_OF_1_3]
    usable = {"TLSv1.2": bool(older), "TLSv1.3": len(older) < len(suites)}
    versions = [
        v
        for name, v in _VERSIONS.items()
        if name in (protocols or _VERSIONS) and (usable[name] or not suites)
    ]
    if not versions:
        remedy = "list TLSv1.2 or TLSv1.3, and let ssl.cipher.suites have a suite for it"
        raise invalid_value("ssl.enabled.protocols", ",".join(protocols), remedy)
    context.minimum_version, context.maximum_version = versions[0], versions[-1]
    if suites and ssl.TLSVersion.TLSv1_3 in versions and not _SUITES_OF_1_3.issubset(suites):
        remedy = f"Python cannot choose among {', '.join(sorted(_SUITES_OF_1_3))}: list all or none"
        raise invalid_value("ssl.cipher.suites", ",".join(suites), remedy)
    if older:
        try:
            context.set_ciphers(":".join(map(_openssl_cipher_name, older)))
        except ssl.SSLError:
            raise invalid_value(
                "ssl.cipher.suites", ",".join(older), "OpenSSL has none of them"
            ) from None


def _openssl_cipher_name(suite: str) -> str:
    name = re.sub(r"^TLS_(RSA_)?|WITH_|CBC_|(?<=POLY1305)_SHA256|[^\w]", "", suite)
    return name.replace("AES_", "AES").replace("_", "-")
