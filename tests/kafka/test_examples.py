"""Everything under examples/ and docker/, run as its manual says, on the test broker."""

import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
import yaml

from stream_hucb import Processor, load_config
from stream_hucb.events import Click, Impression, Request
from tests.kafka.commands import command, settings_file
from tests.kafka.deployment import ROOT, Deployment, now

EXAMPLES = ROOT / "examples"


def deployment_of(text, broker, prefix, directory):
    settings = tomllib.loads(text)
    kafka = settings.pop("kafka") | {"bootstrap_servers": broker.address, "prefix": prefix}
    settings |= {f"kafka.{name}": value for name, value in kafka.items()} | {"worker.metrics_port": 0}
    return Deployment(broker.address, prefix, directory, settings)


def click_rates(traffic_output):
    return [float(rate) / 100 for rate in re.findall(r"(?m)^ +[\d,]+ +([\d.]+)%", traffic_output)]


def run(script, *arguments, **options):
    result = subprocess.run(
        [sys.executable, EXAMPLES / script, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.kafka
def test_the_shop_learns_in_shadow_and_then_serves_its_carousel(broker, prefix, tmp_path):
    def storefront(*arguments):
        places = [
            "--servers",
            broker.address,
            "--name",
            f"{prefix}-shop",
            "--decisions",
            f"{prefix}.decisions",
        ]
        return run("shop/storefront.py", *arguments, *places)

    def share_clicked(printed):
        return float(re.search(r"([\d.]+)% with a click", printed)[1])

    text = (EXAMPLES / "shop/shop.toml").read_text().replace('"shop.', f'"{prefix}-shop.')
    with deployment_of(text, broker, prefix, tmp_path) as shop:
        storefront("open")
        worker, settings = shop.start().ready(), settings_file(shop)
        legacy = storefront("legacy", "--visits", 1500)
        assert "Errors: 0." in command("check", "-c", settings)
        worker.reaches("slates_learned_total", 1500)
        ours = storefront("serve", "--visits", 500)
        worker.reaches("slates_learned_total", 2000)
        assert "500 served by stream-hucb" in ours
        assert share_clicked(ours) > 1.4 * share_clicked(legacy)
        assert {len(each["items"]) for each in shop.values("decisions")} == {6}
        assert shop.values("rejected") == []
        log = command("export", "-c", settings)

    outcomes = [each for each in map(json.loads, log.splitlines()) if each["type"] == "outcome"]
    assert {(each["policy"] == "legacy", "probabilities" in each) for each in outcomes} == {
        (True, False),
        (False, True),
    }
    assert {"user_id" in each for each in outcomes} == {True, False}
    assert all(each["positions"] == list(range(1, len(each["items"]) + 1)) for each in outcomes)
    pipe = [sys.executable, "-m", "stream_hucb", "pipe", "-c", settings]
    piped = subprocess.run(pipe, input=log, capture_output=True, text=True, check=True, cwd=ROOT).stdout
    assert piped.count('"type":"outcome"') == len(outcomes) == 2000


@pytest.mark.kafka
def test_the_compose_commands(broker, prefix, tmp_path):
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    source, target, _ = services["traffic"]["volumes"][0].split(":")
    assert all(services[name]["command"] == ["run", "-c", target] for name in ("worker-1", "worker-2"))
    with deployment_of((ROOT / "docker" / source).read_text(), broker, prefix, tmp_path) as demo:
        workers = [demo.start(), demo.start()]
        for worker in workers:
            worker.ready().until(lambda worker=worker: worker.get("/ready")[0] == 200)
        traffic = [settings_file(demo) if each == target else each for each in services["traffic"]["command"]]
        rates = click_rates(command(*traffic, "--rounds", 5000, "--rate", 1000))
        assert sum(rates[-3:]) / 3 > 1.5 * rates[0]

        assert "made again: 0 differ" in command("audit", "-c", settings_file(demo))
        workers.pop().stop()
        workers[0].reaches("slates_learned_total", 5000)


def test_the_containers_are_not_root_and_publish_on_loopback_only(monkeypatch):
    assert re.findall(r"(?m)^USER (.*)", (ROOT / "docker/Dockerfile").read_text()) == ["10001"]
    services = yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]
    assert all(port.startswith("127.0.0.1:") for each in services.values() for port in each.get("ports", ()))
    for name, value in services["worker-1"]["environment"].items():
        monkeypatch.setenv(name, value)
    [server] = load_config(EXAMPLES / "demo.toml").kafka.servers
    assert server in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]


@pytest.mark.kafka
def test_lastfm_users_click_more_and_more(broker, prefix, tmp_path, data_dir):
    with deployment_of((EXAMPLES / "lastfm.toml").read_text(), broker, prefix, tmp_path) as lastfm:
        lastfm.start().ready()
        printed = command(
            "traffic", "lastfm", "--data", data_dir, "-c", settings_file(lastfm), "--rounds", 6000
        )
    rates = click_rates(printed)
    assert sum(rates[-3:]) / 3 > 2 * rates[0]


def quix_folder():
    """Quix Streams holds pydantic back, so it gets a folder of its own, filled on first use."""
    requirements = EXAMPLES / "quix/requirements.txt"
    key = hashlib.sha256(requirements.read_bytes() + sys.version.encode()).hexdigest()[:8]
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "stream-hucb", f"quix-{key}")
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            install = ["install", "-q", "--no-compile", "--target", f"{scratch}/packages", "-r", requirements]
            pip = subprocess.run([sys.executable, "-m", "pip", *install], capture_output=True, text=True)
            unresolved = re.search("ResolutionImpossible|No matching distribution.*", pip.stderr)
            if unresolved and sys.version_info >= (3, 15):
                pytest.skip(f"Quix Streams' requirements do not resolve on this Python: {unresolved[0]}")
            assert pip.returncode == 0, pip.stderr
            Path(scratch, "packages").rename(folder)
    return folder


@pytest.mark.kafka
def test_the_processor_inside_quix_streams(broker, prefix, tmp_path):
    quix = Deployment(broker.address, prefix, tmp_path)
    quix.create(events=1, outputs=1)
    first = [
        {"type": "request", "request_id": 1, "candidates": ["a"]},
        {"type": "impression", "request_id": 1, "items": ["a"]},
        {"type": "click", "request_id": 1, "item_id": "a"},
    ]
    quix.send("events", first, timestamp=now() - 5000)
    quix.send("events", [b"not JSON"])
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(quix_folder()), str(ROOT)])}
    run("quix/app.py", "-c", settings_file(quix), "--idle", 1, cwd=tmp_path, env=environment)
    outputs = quix.values("outputs")
    assert [each["type"] for each in outputs] == ["decision", "outcome", "rejected"]
    assert outputs[1]["rewards"] == [1]
    assert Processor.load(tmp_path / "quix.snapshot").counts["clicks"] == 1


def test_a_policy_of_the_users_own(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES / "custom_policy")
    config = load_config(EXAMPLES / "custom_policy/config.toml")
    processor, favourites = Processor(config), {"phone": "a", "laptop": "b"}

    def request(number, device):
        return Request(request_id=number, timestamp=0, candidates=list("abc"), context={"device": device})

    for number, device in enumerate(list(favourites) * 20):
        [decision] = processor.process([request(number, device)])
        clicks = [Click(request_id=number, timestamp=0, item_id=favourites[device])]
        processor.process([Impression(request_id=number, timestamp=0, items=decision.items), *clicks])
        processor.flush()
    restored = Processor.restore(processor.snapshot(), config)
    for device, item in favourites.items():
        assert restored.probabilities(request("next", device))[item] > 0.9
