"""Registries that are starting, particular or guarded. No good record may become a dead letter."""

import json
import ssl
import sys
import time
import uuid
from types import SimpleNamespace

import pytest

from stream_hucb.config.kafka import OAuthSettings
from stream_hucb.errors import UserError
from stream_hucb.events import Click, avro
from stream_hucb.kafka.client.credentials import Tokens
from stream_hucb.kafka.client.wire import Decoder, Encoder, RegistryUnavailable
from tests.kafka.mock_registry import MockRegistry
from tests.kafka.test_security import write_certificate
from tests.kafka.test_wire import CLICK, settings

BODY = avro.encode(Click(**CLICK))
GUID = b"\1" + uuid.UUID(int=1).bytes


@pytest.fixture
def registry():
    with MockRegistry() as started:
        started.schemas.append({"schema": json.dumps(avro.SCHEMAS["click"])})
        yield started


@pytest.fixture
def later(monkeypatch):
    """Moves both clocks on."""

    def move(seconds):
        for name in ("monotonic", "time"):
            clock = getattr(time, name)
            monkeypatch.setattr(time, name, lambda clock=clock: clock() + seconds)

    return move


def fate(decoder, frame=b"\0\0\0\0\1", in_header=False):
    value, headers = (BODY, [("__value_schema_id", frame)]) if in_header else (frame + BODY, [])
    try:
        return decoder.decode("p.clicks", value, headers)[0].type
    except RegistryUnavailable:
        return "waits"


@pytest.mark.parametrize(("karapace", "seconds"), [(True, 3600), (False, 25)])
def test_records_wait_for_a_registry_that_is_starting(registry, later, karapace, seconds):
    decoder, registry.karapace, registry.starting = Decoder(settings(registry)), karapace, True
    assert fate(decoder) == "waits"
    later(seconds)
    assert fate(decoder) == "waits"
    registry.starting = False
    later(1)
    assert fate(decoder) == "click"


def test_an_unknown_id_is_given_up_soon_by_a_registry_that_serves_and_late_by_an_empty_one(registry, later):
    decoder = Decoder(settings(registry))
    assert [fate(decoder, frame) for frame in (b"\0\x7f\0\0\0", b"\0\0\0\0\2")] == ["rejected", "waits"]
    later(2)
    assert fate(decoder, b"\0\0\0\0\2") == "rejected"
    registry.schemas.clear()
    assert fate(decoder, b"\0\0\0\0\3") == "waits"
    later(30)
    assert fate(decoder, b"\0\0\0\0\3") == "rejected"


@pytest.mark.parametrize("in_header", [True, False])
def test_a_guid_is_read_or_else_is_a_dead_letter_but_only_from_a_real_registry(registry, in_header):
    assert fate(Decoder(settings(registry)), GUID, in_header) == "click"
    registry.knows_guids = False
    for frame in (GUID, b"\0\xff\0\0\1"):
        registry.status = None
        assert fate(Decoder(settings(registry)), frame, in_header) == "rejected"
        registry.status = 404
        assert fate(Decoder(settings(registry)), frame, in_header) == "waits"


def test_a_registry_that_needs_the_subject_is_given_it(registry):
    registry.needs_subject = True
    assert fate(Decoder(settings(registry))) == "click"


def test_an_operation_that_is_not_permitted_for_now_is_waited_for(registry, later):
    decoder, registry.status, registry.code = Decoder(settings(registry)), 422, 42205
    assert fate(decoder) == "waits"
    with pytest.raises(RegistryUnavailable, match="42205"):
        Encoder(settings(registry, format="avro")).prepare()
    registry.status = None
    later(1)
    assert fate(decoder) == "click"


def test_a_reference_that_is_not_there_yet_is_waited_for(registry, later):
    reference = {"name": "stream_hucb.Click", "subject": "click", "version": 1}
    wrapper = {"type": "record", "name": "W", "fields": [{"name": "it", "type": "stream_hucb.Click"}]}
    registry.schemas.append({"schema": json.dumps(wrapper), "references": [reference]})
    decoder = Decoder(settings(registry))
    assert fate(decoder, b"\0\0\0\0\2") == "waits"
    registry.subjects["click"] = [1]
    later(1)
    assert decoder.record("p.clicks", b"\0\0\0\0\2" + BODY)["it"]["item_id"] == "a"


def test_a_bearer_token_from_the_settings_or_from_a_file_that_is_replaced(registry, tmp_path, later):
    registry.token = "first"
    assert fate(Decoder(settings(registry))) == "waits"
    assert fate(Decoder(settings(registry, oauth={"token": "first"}))) == "click"
    (tmp_path / "token").write_text("stale\n")
    decoder = Decoder(settings(registry, oauth={"token_file": tmp_path / "token"}))
    assert fate(decoder) == "waits"
    (tmp_path / "token").write_text("first\n")
    later(1)
    assert fate(decoder) == "click"


def test_an_issued_token_is_kept_then_renewed_and_outlasts_its_issuer(registry, later):
    registry.login, registry.token = "me:secret", "issued"
    client = {"token_url": f"{registry.url}/token", "client_id": "me", "client_secret": "secret"}
    tokens = Tokens(OAuthSettings(**client), "kafka.security")
    assert (tokens.token(), tokens.token(), registry.issued) == ("issued", "issued", 1)
    later(80)
    assert (tokens.token(), registry.issued) == ("issued", 2)
    registry.login = "me:changed"
    later(80)
    assert tokens.token() == "issued"
    later(80)
    with pytest.raises(UserError, match=r"gave no token \(HTTP 401"):
        tokens.token()


def test_msks_token_comes_from_amazons_signer(monkeypatch):
    signer = SimpleNamespace(generate_auth_token=lambda region: (f"for-{region}", (time.time() + 900) * 1000))
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", SimpleNamespace(MSKAuthTokenProvider=signer))
    assert Tokens(OAuthSettings(aws_region="eu-west-1"), "kafka.security").token() == "for-eu-west-1"


def test_a_registry_that_wants_a_client_certificate(tmp_path):
    for name in ("server", "client"):
        write_certificate(tmp_path, name)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.key")
    tls.load_verify_locations(tmp_path / "client.pem")
    tls.verify_mode = ssl.CERT_REQUIRED
    with MockRegistry(tls) as registry:
        registry.schemas.append({"schema": json.dumps(avro.SCHEMAS["click"])})
        trust = {"ca_file": tmp_path / "server.pem"}
        assert fate(Decoder(settings(registry, **trust))) == "waits"
        assert fate(Decoder(settings(registry, **trust, cert_file=tmp_path / "client.key"))) == "click"
