"""Keystores and truststores, in PEM or PKCS12. As in Java, the content determines the format."""

import logging
import re
import shlex
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.serialization import load_der_private_key, pkcs12

from wirebroker.config.security_views import TlsSettings
from wirebroker.config.values import SettingError

logger = logging.getLogger("wirebroker.server")

_JAVA_KEYSTORE_MAGIC = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")  # JKS and JCEKS.
# In a properties file the lines of a block are joined by spaces, or by nothing.
_PEM_BLOCK = re.compile(rb"-----BEGIN ([A-Z ]+)-----([A-Za-z0-9+/=\s]+)-----END \1-----")


class KeyAndChain(NamedTuple):
    key: PrivateKeyTypes
    chain: list[x509.Certificate]  # The key's own certificate first.


def load_keystore(settings: TlsSettings) -> KeyAndChain:
    if settings.ssl_keystore_key and settings.ssl_keystore_location:
        raise _conflict_error("ssl.keystore.key", "ssl.keystore.location")
    if settings.ssl_keystore_key:
        setting = "ssl.keystore.key and ssl.keystore.certificate.chain"
        content = f"{settings.ssl_keystore_key} {settings.ssl_keystore_certificate_chain}".encode()
    elif settings.ssl_keystore_location:
        setting = f"ssl.keystore.location ({settings.ssl_keystore_location})"
        content = _read("ssl.keystore", settings.ssl_keystore_location)
    else:
        raise SettingError("TLS needs a key: set ssl.keystore.location, or ssl.keystore.key.")
    if b"-----BEGIN" in content:
        with _unreadable(setting, "check the PEM, and ssl.key.password"):
            key, chain = _key_in_pem(content, settings.ssl_key_password), _certificates(content)
    else:
        with _unreadable(setting, "give PEM or PKCS12, and check ssl.keystore.password"):
            key, chain = _open_pkcs12(content, settings.ssl_keystore_password)
    if key is None or not chain:
        raise SettingError(f"There must be a private key and its certificate in {setting}.")
    if chain[0].public_key() != key.public_key():
        raise SettingError(f"The first certificate in {setting} does not match the key.")
    if (expiry := chain[0].not_valid_after_utc) < datetime.now(UTC):
        logger.warning(
            "Clients will refuse the certificate in %s: it expired on %s", setting, expiry
        )
    return KeyAndChain(key, chain)


def load_truststore(settings: TlsSettings) -> list[x509.Certificate] | None:
    """None if no truststore is configured."""
    if settings.ssl_truststore_certificates and settings.ssl_truststore_location:
        raise _conflict_error("ssl.truststore.certificates", "ssl.truststore.location")
    if settings.ssl_truststore_certificates:
        setting = "ssl.truststore.certificates"
        content = settings.ssl_truststore_certificates.encode()
    elif settings.ssl_truststore_location:
        setting = f"ssl.truststore.location ({settings.ssl_truststore_location})"
        content = _read("ssl.truststore", settings.ssl_truststore_location)
    else:
        return None
    with _unreadable(setting, "give PEM or PKCS12, and check ssl.truststore.password"):
        if b"-----BEGIN" in content:
            trusted = _certificates(content)
        else:
            _, trusted = _open_pkcs12(content, settings.ssl_truststore_password)
    if not trusted:
        raise SettingError(f"There is no certificate in {setting}.")
    return trusted


def _conflict_error(one: str, other: str) -> SettingError:
    return SettingError(f"Both {one} and {other} apply to a listener: remove one, or set it empty.")


def _read(store: str, path: str) -> bytes:
    try:
        content = Path(path).read_bytes()
    except (OSError, ValueError) as error:
        raise SettingError(f"Cannot read {store}.location: {error}.") from None
    if not content.strip():
        raise SettingError(f"{store}.location ({path}) is an empty file.")
    if content.startswith(_JAVA_KEYSTORE_MAGIC):
        converted = str(Path(path).with_suffix(".converted.p12"))
        command = ["keytool", "-importkeystore", "-srckeystore", path, "-destkeystore", converted]
        raise SettingError(
            f"{store}.location is a JKS store, which only Java reads. Convert it, and name the "
            f"new file: {shlex.join(command)} -deststoretype PKCS12"
        )
    return content


def _key_in_pem(content: bytes, password: str | None) -> PrivateKeyTypes | None:
    for label, body in _PEM_BLOCK.findall(content):
        if label.endswith(b"PRIVATE KEY"):
            secret = (password or "").encode() if label.startswith(b"ENCRYPTED") else None
            return load_der_private_key(b64decode(body), secret)
    return None


def _certificates(content: bytes) -> list[x509.Certificate]:
    blocks = (body for label, body in _PEM_BLOCK.findall(content) if label == b"CERTIFICATE")
    return [x509.load_der_x509_certificate(b64decode(body)) for body in blocks]


def _open_pkcs12(
    content: bytes, password: str | None
) -> tuple[PrivateKeyTypes | None, list[x509.Certificate]]:
    key, own, others = pkcs12.load_key_and_certificates(content, (password or "").encode() or None)
    return key, [own, *others] if own else others


@contextmanager
def _unreadable(setting: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise SettingError(f"Cannot open {setting}: {remedy}.") from None
