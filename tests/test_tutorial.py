"""Runs the shell blocks of the README and the tutorial as a reader would, on free ports."""

import json
import os
import re
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import pytest

from tests.broker import free_port
from tests.kafka.conftest import broker, prefix  # noqa: F401

ROOT = Path(__file__).parents[1]
_SERVER = re.compile(r"^(\w+=\S+ )?(stream-hucb (?:serve|run) .*)\n", re.MULTILINE)
# The tests are installed already, and have a broker.
_SET_UP = re.compile(r"^(make|source) .*\n", re.MULTILINE)


class Reader:
    """Somebody with a shell in a clone, and a second one for the server."""

    def __init__(self, folder, replacements=()):
        self.folder, self.port = folder / "clone", free_port()
        self.folder.mkdir()
        (self.folder / "examples").symlink_to(ROOT / "examples")
        self._replacements = {"8080": str(self.port), **dict(replacements)}
        self._log, self._server = folder / "server.log", None
        self._environment = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "STREAM_HUCB_WORKER__METRICS_PORT": "0",
            "no_proxy": "127.0.0.1",
        }

    def follow(self, text):
        """What each block printed, by its commands. The server stops where the text says Ctrl-C."""
        printed = {}
        for prose, block in re.findall(r"(.*?)```sh\n(.*?)```", text, re.DOTALL):
            if "Ctrl-C" in prose:
                self.stop()
            script = _SET_UP.sub("", block)
            for old, new in self._replacements.items():
                script = script.replace(old, new)
            printed[block] = self._run(_SERVER.sub("", script))
            if server := _SERVER.search(script):
                self._start(f"{server[1] or ''}exec {server[2]}")
        return printed

    def _shell(self, script, **options):
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        return subprocess.Popen(
            command, cwd=self.folder, env=self._environment, stdin=subprocess.DEVNULL, text=True, **options
        )

    def _run(self, script):
        shell = self._shell(f"{script}\necho; pwd", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        output, errors = shell.communicate()
        assert shell.returncode == 0, f"{script}\n{output}\n{errors}"
        output, _, folder = output.rstrip().rpartition("\n")
        self.folder = Path(folder)
        return output

    def _start(self, command):
        with self._log.open("w") as log:
            self._server = self._shell(command, stdout=log, stderr=log)
        deadline = time.monotonic() + 600  # it may have to compile
        while self._shell(f"curl -sf 127.0.0.1:{self.port}/ready", stdout=subprocess.DEVNULL).wait():
            assert self._server.poll() is None, self._log.read_text()
            assert time.monotonic() < deadline, self._log.read_text()
            time.sleep(0.3)

    def stop(self):
        if self._server is not None:
            self._server.terminate()
            try:
                self._server.wait(60)
            finally:
                self._server.kill()
            self._server = None


def output_of(printed, words):
    [output] = [output for block, output in printed.items() if words in block]
    return output


def answers(output):
    """The JSON objects that curl printed, with or without line breaks between them."""
    found, output = [], output.strip()
    while output.startswith("{"):
        answer, end = json.JSONDecoder().raw_decode(output)
        found.append(answer)
        output = output[end:].strip()
    return found


def items_of(category):
    rows = (line.split(",") for line in (ROOT / "examples/history/catalogue.csv").read_text().splitlines())
    return {row[0] for row in rows if row[2] == category and row[5] == "true"}


def test_the_readme_leads_from_two_tables_to_three_pages(tmp_path):
    reader = Reader(tmp_path)
    text = (ROOT / "README.md").read_text().partition("## Figures")[0]
    try:
        # The tutorial runs the same backtest.
        printed = reader.follow(re.sub(r"(?m)^stream-hucb backtest .*\n", "", text))
    finally:
        reader.stop()
    home, category, product = (each["items"] for each in answers(output_of(printed, "/v1/recommend")))
    assert len(home) == len(category) == len(product) == 6
    assert set(category) <= items_of("tent")
    assert "103" not in product
    assert answers(output_of(printed, "/v1/events")) == [{"accepted": 3, "rejected": []}]


@pytest.mark.kafka
def test_the_tutorial_leads_from_two_tables_to_kafka(tmp_path, broker, prefix):  # noqa: F811
    reader = Reader(tmp_path, {"--prefix shop": f"--prefix {prefix} --bootstrap-servers {broker.address}"})
    try:
        text, _, last = (ROOT / "docs/tutorial.md").read_text().partition("`export` prints")
        printed = reader.follow(text)
        deadline = time.monotonic() + 60  # a reader types slower than a worker commits
        while '"r3"' not in output_of(exported := reader.follow(last), "export"):
            assert time.monotonic() < deadline
    finally:
        reader.stop()
    assert "recently viewed" in output_of(printed, "backtest")
    settings = tomllib.loads((reader.folder / "shop.toml").read_text())
    assert "user>item>brand>item" in settings["policy"]["meta_paths"]

    [category] = answers(output_of(printed, '"filter"'))
    assert len(items_of("tent").intersection(category["items"])) == 4
    [product] = answers(output_of(printed, "related_to"))
    assert len(product["reasons"]) == 4
    assert answers(output_of(printed, '"impression"')) == [{"accepted": 4, "rejected": []}]
    assert "surfaces.home: none ->" in output_of(printed, "[surfaces.home]")
    assert re.search(r"personal +fused +\d+ .*cannot tell", output_of(printed, "status"))

    [moved] = answers(output_of(printed, '"r2"'))
    assert len(set(moved["items"]) - {"102", "103"}) == 4
    assert moved["variant"] in ("popular", "personal")
    assert {each["request_id"] for each in answers(output_of(exported, "export"))} == {"r2", "r3"}
