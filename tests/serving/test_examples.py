"""The web backend, the Compose file's `serve`, and the manual's commands."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from functools import partial

import yaml

from tests.serving.served import ROOT, Served, call, until

EXAMPLE = ROOT / "examples/web_backend"


@contextmanager
def web_backend(api, environment):
    command = [sys.executable, EXAMPLE / "app.py", "--port", "0", "--api", api, "--timeout", "60"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment) as backend:
        try:
            yield partial(call, int(backend.stdout.readline().split(b":")[-1]))
        finally:
            backend.kill()


def test_the_web_backend_reports_its_rounds_and_falls_back(tmp_path):
    key, bearer = {"STREAM_HUCB_HTTP__KEY": "k3y"}, {"Authorization": "Bearer k3y"}
    with (
        Served(tmp_path, settings="feedback.window_seconds = 2", environment=key) as server,
        web_backend(server.url, key) as ask,
    ):
        assert ask("/slate").body["fallback"]
        assert (
            server.call("/v1/events", (EXAMPLE / "items.jsonl").read_bytes(), **bearer).body["accepted"] == 5
        )
        slate = ask("/slate?user=7&k=3").body
        assert (len(slate["items"]), slate["fallback"]) == (3, False)
        click = slate | {"item_id": slate["items"][1], "reward": 1000}
        assert [ask("/impression", slate).status, ask("/click", click).status] == [200, 200]
        assert ask("/click", click | {"item_id": None}).status == 400
        assert until(lambda: server.call("/v1/status", **bearer).body["counts"].get("reward")) == 1
        server.stop()
        assert ask("/slate").body["fallback"]
        assert ask("/click", click).status == 503


def test_the_compose_service_keeps_its_data_in_a_volume_and_needs_a_key(tmp_path):
    service = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]["serve"]
    folder = service["volumes"][0].split(":")[1]
    assert service["command"] == ["serve", "--data", folder, "--port", "8080"]
    assert f"mkdir {folder}" in (ROOT / "docker/Dockerfile").read_text()
    environment = {name: value for name, value in service["environment"].items() if value is not None}
    assert "STREAM_HUCB_HTTP__KEY" in Served(tmp_path, environment=environment).refusal()


def test_the_manuals_first_calls_run(tmp_path):
    blocks = re.findall(r"```sh\n(curl.*?)```", (ROOT / "docs/http.md").read_text(), re.DOTALL)[:3]
    with Served(tmp_path) as server:
        scripts = [block.replace("127.0.0.1:8080", server.url) for block in blocks]
        run = partial(subprocess.check_output, shell=True, env=os.environ | {"no_proxy": "*"})
        catalogue, decision, feedback = (json.loads(run(script)) for script in scripts)
    assert (catalogue, feedback) == ({"accepted": 3, "rejected": []}, {"accepted": 2, "rejected": []})
    assert len(decision["items"]) == 2
