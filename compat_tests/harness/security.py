"""Certificates, and brokers with secured listeners beside the plain one that tests manage by."""

import ssl
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Address
from pathlib import Path
from uuid import uuid4

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12

from compat_tests.harness.brokers import BROKERS, ApacheKafka, BrokerProcess, free_ports

STORE_PASSWORD = "store-secret"
PLAIN_MODULE = "org.apache.kafka.common.security.plain.PlainLoginModule"
SCRAM_MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"
WITH_ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS;User:admin",
}


def jaas(module: str, **options: str) -> str:
    return " ".join([module, "required", *(f'{k}="{v}"' for k, v in options.items())]) + ";"


def password_of(user: str) -> str:
    return f"{user}-secret"


def plain_users(*users: str) -> str:
    """Brokers log in as the first."""
    known = {f"user_{user}": password_of(user) for user in users}
    return jaas(PLAIN_MODULE, username=users[0], password=password_of(users[0]), **known)


class Authority:
    def __init__(self, directory: Path) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string("CN=authority")
        self._directory = directory
        self.path = directory / "ca.pem"
        self.path.write_bytes(self._certify(self._name, self._key))

    def pem(self, name: str) -> Path:
        """A key and its certificate, good for localhost."""
        escaped = name.replace(",", r"\,")
        return self.pem_of_subject(f"CN={escaped},OU=tests,O=wirebroker")

    def pem_of_subject(self, subject: str) -> Path:
        key = ec.generate_private_key(ec.SECP256R1())
        in_pkcs8 = serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        path = self._directory / f"{uuid4()}.pem"
        path.write_bytes(
            key.private_bytes(serialization.Encoding.PEM, *in_pkcs8)
            + self._certify(x509.Name.from_rfc4514_string(subject), key)
        )
        return path

    def _certify(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> bytes:
        now, day, public = datetime.now(UTC), timedelta(days=1), key.public_key()
        hosts = [x509.DNSName("localhost"), x509.IPAddress(IPv4Address("127.0.0.1"))]
        draft = x509.CertificateBuilder(
            self._name, subject, public, x509.random_serial_number(), now - day, now + day
        )
        draft = draft.add_extension(x509.BasicConstraints(key is self._key, None), critical=True)
        draft = draft.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        return draft.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)

    def pkcs12(self, name: str) -> Path:
        pem = self.pem(name).read_bytes()
        key = serialization.load_pem_private_key(pem, None)
        locked = serialization.BestAvailableEncryption(STORE_PASSWORD.encode())
        path = self._directory / f"{name}.p12"
        certificate = x509.load_pem_x509_certificate(pem)
        path.write_bytes(
            pkcs12.serialize_key_and_certificates(name.encode(), key, certificate, None, locked)
        )
        return path

    def trust_settings(self) -> dict[str, object]:
        return {"ssl.truststore.type": "PEM", "ssl.truststore.location": self.path}

    def store_settings(self, name: str = "broker") -> dict[str, object]:
        return self.trust_settings() | {
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": self.pkcs12(name),
            "ssl.keystore.password": STORE_PASSWORD,
        }

    def client_context(self, identity: Path | None = None) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(self.path)
        if identity:
            context.load_cert_chain(identity)
        return context


def secured_broker(
    kind: str, directory: Path, protocols: Mapping[str, str], overrides: Mapping[str, object]
) -> tuple[BrokerProcess, dict[str, int]]:
    """Not yet started; and the port of each listener that `protocols` names."""
    broker = BROKERS[kind](directory)
    protocols = {"PLAINTEXT": "PLAINTEXT", **protocols, "CONTROLLER": "PLAINTEXT"}
    ports = dict(zip(protocols, free_ports(len(protocols)), strict=True))
    broker.port = ports["PLAINTEXT"]
    if isinstance(broker, ApacheKafka):
        broker.controller_port = ports["CONTROLLER"]
    broker.overrides = {
        "listeners": ",".join(f"{name}://127.0.0.1:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
        "controller.listener.names": "CONTROLLER",
        **overrides,
    }
    return broker, ports
