"""The API as a caller meets it, on one `serve` with default settings."""

import json
import os
import subprocess
import sys
import threading
import time

import pytest

from stream_hucb.serving.bodies import MAX_BODY_BYTES, MAX_EVENTS, EventReader
from tests.serving.served import Served, clicked, item, shown


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("api")) as served:
        served.send(*map(item, range(20)))
        yield served


def test_a_request_needs_no_type_id_or_timestamp(server):
    first, second = server.recommend(k=3), server.recommend(k=3, request_id=None, timestamp=None)
    assert (first["type"], len(first["items"]), len(first["probabilities"])) == ("decision", 3, 3)
    assert first["request_id"] != second["request_id"]
    server.send(shown(first), clicked(first))


def test_a_repeated_request_id_gets_the_same_answer_but_not_for_another_user(server):
    first = server.recommend(request_id="again", user_id="ann", k=5)
    server.send(shown(first), clicked(first))
    assert server.recommend(request_id="again", user_id="ann", k=5) == first
    status, problem, _ = server.call("/v1/recommend", {"request_id": "again", "user_id": "bob"})
    assert (status, problem["field"]) == (409, "request_id")


@pytest.mark.parametrize(
    ("path", "body", "status", "field"),
    [
        ("/v1/recommend", {"k": 0}, 422, "k"),
        ("/v1/recommend", {"candidates": ["a", {}]}, 422, "candidates.1"),
        ("/v1/recommend", {"timestamp": 1_800_000_000}, 422, "timestamp"),
        ("/v1/recommend", {"filter": {"price": {"least": 1}}}, 422, "filter.price"),
        ("/v1/recommend", {"candidates": ["a"], "item_features": {"a": [1]}}, 422, "item_features.a"),
        ("/v1/recommend", {"type": "click"}, 422, "type"),
        ("/v1/recommend", [{}], 422, None),
        ("/v1/recommend", b"", 400, None),
        ("/v1/recommend", b"k=3", 400, None),
        ("/v1/recommend", b'{"user_id": "\xff"}', 400, None),
        ("/v1/recommend", b" " * 2**21, 413, None),
        ("/v1/recommend", iter([b" " * 2**19] * 3), 413, None),
        ("/v1/events", b"", 400, None),
        ("/v1/events", b'{"type": "click",}', 400, None),
        ("/v1/events", b'{\n "type": "click",\n}', 400, None),
        ("/v1/events", b'[{"type": "click"},\n{"type": "click"}', 400, None),
        ("/v1/events", b"[" * 100_000, 400, None),
        ("/v1/events", b" " * (MAX_BODY_BYTES + 1), 413, None),
        ("/v1/events", b"{}\n" * (MAX_EVENTS + 1), 413, None),
        ("/v1/recommend", None, 405, None),
        ("/v1/status", b"{}", 405, None),
        ("/v1/nothing", None, 404, None),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, str | bytes | dict) else "",
)
def test_errors_are_json_and_name_the_field(server, path, body, status, field):
    reply = server.call(path, body)
    assert (reply.status, reply.body["field"]) == (status, field)
    assert reply.body["detail"]


TWO = [item("x"), item("y", properties={"title": "Café\u2028noir"})]
LINES = [json.dumps(each, ensure_ascii=False) for each in TWO]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(TWO),
        json.dumps(TWO, indent=2),
        "\n".join(LINES),
        "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
        "\n".join(json.dumps(each, indent=2) for each in TWO),
    ],
)
def test_every_form_of_body_is_read(server, text):
    assert server.ok("/v1/events", text.encode()) == {"accepted": 2, "rejected": []}


def test_plain_curl_works_though_it_drops_line_breaks(server, tmp_path):
    (tmp_path / "events").write_text("\n".join(LINES))
    command = ["curl", "-sf", "--noproxy", "*", f"{server.url}/v1/events", "-d", f"@{tmp_path}/events"]
    assert json.loads(subprocess.check_output(command))["accepted"] == 2


def test_a_bad_event_spoils_only_itself(server):
    events = [
        item("good"),
        {"type": "click", "request_id": 1},
        {"type": "tick", "timestamp": 4_000_000_000_000},
        {"type": "request"},
        item("wide", features=[1, 2]),
        {"type": ["node"]},
        item("x" * 2**20),
        7,
    ]
    receipt = server.ok("/v1/events", "\n".join([*map(json.dumps, events), "{oops", LINES[0]]).encode())
    assert receipt["accepted"] == 2
    assert [(each["index"], each["reason"], each["field"]) for each in receipt["rejected"]] == [
        (1, "invalid", "item_id"),
        (2, "invalid", "type"),
        (3, "invalid", "type"),
        (4, "invalid", "features"),
        (5, "invalid", "type"),
        (6, "too_large", None),
        (7, "invalid", None),
        (8, "undecodable", None),
    ]
    assert server.ok("/v1/status")["http"]["rejected_events"]["latest"][-1]["reason"] == "undecodable"


def test_an_event_counts_before_its_answer_and_later_lines_win(server):
    server.send(
        item("back"), item("back", deleted=True), item("back"), item("gone"), item("gone", deleted=True)
    )
    assert server.recommend(candidates=["back", "gone"], k=2)["items"] == ["back"]


def test_acts_without_timestamps_keep_their_order_and_are_not_taken_for_retries():
    reader, act = EventReader(), b'{"type": "interaction", "user_id": 1, "item_id": 2}'
    times = [reader.read(act).timestamp for _ in range(500)]
    assert times == sorted(set(times))
    assert max(reader.read(act).timestamp for _ in range(5000)) <= time.time() * 1000 + 1000


def test_requests_are_answered_in_the_midst_of_an_import(server):
    before, versions = server.recommend()["model_version"], []
    importer = threading.Thread(target=server.send, args=[item(f"bulk{number}") for number in range(30_000)])
    importer.start()
    while importer.is_alive():
        versions.append(server.recommend(candidates=["a"])["model_version"] - before)
    assert len([each for each in versions if 1000 < each < 29_000]) >= 5


def test_status_metrics_and_probes(server):
    server.recommend()
    status = server.ok("/v1/status")
    assert (status["policy"], status["host"]["kind"]) == ("fused", "serve")
    [surface] = status["http"]["surfaces"]
    assert sum(bucket["requests"] for bucket in surface["buckets"]) == surface["requests"] > 0
    assert server.ok("/ready") == server.ok("/live") == {"phase": "ready"}
    metrics = server.ok("/metrics")
    assert f'stream_hucb_http_recommend_seconds_count{{surface=""}} {surface["requests"]}' in metrics
    assert "stream_hucb_model_version" in metrics


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
    ],
    ids=str,
)
def test_a_page_of_another_origin_can_neither_post_nor_read(server, headers):
    before = server.count("decisions")
    for path, body in [
        ("/v1/recommend", {}),
        ("/v1/events", item(1)),
        ("/v1/status", None),
        ("/metrics", None),
    ]:
        reply = server.call(path, body, **headers)
        assert reply.status == 403
        assert "access-control-allow-origin" not in reply.headers
    assert server.count("decisions") == before


def test_a_page_of_our_own_can_post(server):
    ours = {"Host": f"localhost:{server.port}", "Origin": f"http://localhost:{server.port}"}
    assert server.call("/v1/recommend", {}, Sec_Fetch_Site="same-origin", **ours).status == 200


def test_schemathesis_finds_no_server_error_and_no_undescribed_answer(server, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "run",
        f"{server.url}/openapi.json",
        "--checks",
        checks,
    ]
    options = ["--phases", "fuzzing", "--mode", "all", "--seed", "1", "--max-examples", "60"]
    result = subprocess.run(
        [*command, *options], cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"no_proxy": "*"}
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Tested: 9" in result.stdout
