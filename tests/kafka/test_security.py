"""TLS, SASL and ACLs, against a broker of these tests' own."""

import base64
import ipaddress
import json
import re
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from stream_hucb.errors import UserError
from stream_hucb.kafka.journal.history import TopicHistory
from tests.kafka.commands import command, settings_file
from tests.kafka.deployment import QUICK, Deployment, now
from tests.kafka.mock_registry import MockRegistry

pytestmark = pytest.mark.kafka

PASSWORD = "correct-horse"
LOGIN = {"username": "admin", "password": PASSWORD}
PLAIN_USERS = f'user_admin="{PASSWORD}" user_limited="{PASSWORD}" user_stranger="{PASSWORD}"'
MODULE = "org.apache.kafka.common.security.{} required {};"
DOCS = Path(__file__).parents[2] / "docs" / "connecting.md"


def write_certificate(folder, name, password=None):
    """Self-signed, so that it is its own authority."""
    key, subject = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={name}")
    today, day = datetime.now(UTC), timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, today - day, today + day)
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    lock = (
        serialization.BestAvailableEncryption(password.encode()) if password else serialization.NoEncryption()
    )
    public = certificate.public_bytes(serialization.Encoding.PEM)
    private = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, lock)
    (folder / f"{name}.pem").write_bytes(public)
    (folder / f"{name}.key").write_bytes(private + public)


@pytest.fixture(scope="module")
def secured(make_broker, tmp_path_factory):
    folder = tmp_path_factory.mktemp("certificates")
    write_certificate(folder, "broker")
    write_certificate(folder, "client", PASSWORD)
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "broker.key",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "client.pem",
        "listener.name.ssl.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS;User:admin;User:CN=client",
    }
    for listener in ("listener.name.sasl_ssl", "listener.name.sasl_plaintext"):
        properties[f"{listener}.plain.sasl.jaas.config"] = MODULE.format(
            "plain.PlainLoginModule", PLAIN_USERS
        )
        properties[f"{listener}.oauthbearer.sasl.jaas.config"] = MODULE.format(
            "oauthbearer.OAuthBearerLoginModule", 'unsecuredLoginStringClaim_sub="admin"'
        )
        for bits in (256, 512):
            properties[f"{listener}.scram-sha-{bits}.sasl.jaas.config"] = MODULE.format(
                "scram.ScramLoginModule", ""
            )
    scram = [f"--add-scram=SCRAM-SHA-{bits}=[name=admin,password={PASSWORD}]" for bits in (256, 512)]
    listeners = {name: name for name in ("SSL", "SASL_SSL", "SASL_PLAINTEXT")}
    with make_broker(listeners=listeners, properties=properties, format_args=scram) as broker:
        broker.certificates = folder
        yield broker


@pytest.fixture
def deployment(secured, prefix, tmp_path):
    """Its own clients use the open listener."""
    with Deployment(secured.address, prefix, tmp_path, QUICK) as made:
        yield made


def through(secured, protocol, listener=None, **security):
    if protocol.endswith("SSL"):
        security = {"ca_file": "broker.pem"} | security
    security |= {name: str(secured.certificates / file) for name, file in security.items() if "file" in name}
    address = secured.addresses[listener or protocol]
    return {"kafka.bootstrap_servers": address, "kafka.security": {"protocol": protocol, **security}}


@pytest.mark.parametrize(
    ("protocol", "security"),
    [
        ("SSL", {"cert_file": "client.pem", "key_file": "client.key", "key_password": PASSWORD}),
        ("SASL_PLAINTEXT", LOGIN),
        ("SASL_PLAINTEXT", LOGIN | {"mechanism": "SCRAM-SHA-256"}),
        ("SASL_SSL", LOGIN | {"mechanism": "SCRAM-SHA-512"}),
    ],
)
def test_each_way_in(secured, deployment, protocol, security):
    settings = settings_file(deployment, through(secured, protocol, **security))
    command("send", "-c", settings, stdin='{"type": "request", "request_id": 1, "timestamp": 0}')
    assert "1 records read: 1 request" in command("check", "-c", settings)


@pytest.mark.parametrize(
    ("protocol", "security", "message"),
    [
        ("SASL_SSL", LOGIN | {"password": "wrong-horse"}, "refused the PLAIN login of 'admin'"),
        ("SASL_SSL", LOGIN | {"password": "wrong-horse", "mechanism": "SCRAM-SHA-512"}, "refused the SCRAM"),
        ("SASL_SSL", LOGIN | {"ca_file": "client.pem"}, "certificate .* is not trusted"),
        ("SSL", {}, "cert_file"),
        ("SSL", {"cert_file": "client.key", "key_password": "wrong-horse"}, "key_password"),
        ("PLAINTEXT", {"listener": "SASL_SSL"}, "kafka.security"),
        ("PLAINTEXT", {"listener": "SASL_PLAINTEXT"}, "kafka.security"),
        ("SASL_SSL", LOGIN | {"username": "stranger"}, "ACLs"),
    ],
)
def test_each_wrong_way_is_named(secured, deployment, protocol, security, message, caplog):
    changes = through(secured, protocol, **security) | {"kafka.client.bootstrap_timeout_ms": 1500}
    with pytest.raises(UserError, match=message) as raised:
        command("check", "-c", settings_file(deployment, changes))
    assert "horse" not in f"{raised.value} {caplog.text}"


def test_a_worker_with_a_wrong_password_stops(secured, deployment):
    worker = deployment.start(through(secured, "SASL_SSL", username="admin", password="wrong-horse"))
    assert "refused the PLAIN login" in worker.refusal()
    assert "horse" not in worker.log


def token(seconds):
    """Unsigned, which is what a broker takes until it is given an issuer's keys."""
    parts = [{"alg": "none"}, {"sub": "admin", "exp": int(time.time()) + seconds}]
    return "".join(
        base64.urlsafe_b64encode(json.dumps(each).encode()).decode().rstrip("=") + "." for each in parts
    )


def test_a_worker_logs_in_with_a_token_from_an_issuer(secured, deployment):
    with MockRegistry() as issuer:
        issuer.login, issuer.token = f"worker:{PASSWORD}", token(600)
        oauth = {"token_url": f"{issuer.url}/token", "client_id": "worker", "client_secret": PASSWORD}
        worker = deployment.start(through(secured, "SASL_SSL", mechanism="OAUTHBEARER", oauth=oauth)).ready()
        deployment.send("requests", [{"request_id": 1, "candidates": ["a"]}])
        worker.reaches("decisions_total", 1)
    assert issuer.issued < 5
    assert not any(secret in worker.log for secret in (PASSWORD, issuer.token))


def test_an_expired_token_is_named(secured, deployment):
    changes = through(secured, "SASL_SSL", mechanism="OAUTHBEARER", oauth={"token": token(-600)})
    with pytest.raises(UserError, match="refused the OAUTHBEARER token"):
        command("check", "-c", settings_file(deployment, changes))


def grant(secured, prefix, leave_out=None):
    """The rows of the manual's table of ACLs."""
    rows = re.findall(
        r"(?m)^\| (Topic|Group|TransactionalId) \| `PREFIX\.`[^|]*\| ([\w, ]+) \|", DOCS.read_text()
    )
    assert len(rows) == 3
    bindings = [
        AclBinding(
            ResourceType[_constant(kind)],
            f"{prefix}.",
            ResourcePatternType.PREFIXED,
            "User:limited",
            "*",
            AclOperation[_constant(operation)],
            AclPermissionType.ALLOW,
        )
        for kind, operations in rows
        for operation in operations.split(", ")
        if operation != leave_out
    ]
    admin = AdminClient({"bootstrap.servers": secured.address})
    for future in admin.create_acls(bindings).values():
        future.result()
    time.sleep(0.3)  # the broker learns of them from the controller


def _constant(name):
    return re.sub(r"(?<=.)([A-Z])", r"_\1", name).upper()


def test_the_documented_acls_suffice_and_no_secret_is_stored(secured, deployment):
    changes = through(secured, "SASL_SSL", username="limited", password=PASSWORD)
    grant(secured, deployment.prefix)
    worker = deployment.start(changes | {"worker.snapshot_seconds": 0.3, "worker.journal_days": 0}).ready()

    def served_saved_and_trimmed():
        deployment.send("requests", [{"request_id": now(), "candidates": ["a"]}])
        return TopicHistory(deployment.config).from_snapshot and deployment.values("decisions")

    worker.until(served_saved_and_trimmed)
    worker.stop()
    assert "Errors: 0" in command("check", "-c", settings_file(deployment, changes))
    stored = b"".join(
        message.value() for role in ("journal", "snapshots") for message in deployment.read(role)
    )
    assert PASSWORD.encode() not in stored + worker.log.encode()


def test_check_names_a_missing_acl(secured, deployment):
    grant(secured, deployment.prefix, leave_out="Delete")
    settings = settings_file(deployment, through(secured, "SASL_SSL", username="limited", password=PASSWORD))
    command("send", "-c", settings, stdin="")
    assert ".journal: this login lacks the ACLs DELETE" in command("check", "-c", settings, status=1)
