"""The commands, and the page in a real browser."""

import json
import os
import re
import shutil
import subprocess
import sys
from urllib.parse import unquote

import pytest
from typer.testing import CliRunner

from stream_hucb import Processor
from stream_hucb.cli import build_app
from stream_hucb.errors import UserError
from stream_hucb.evaluation.replay import Log, presentation, replay
from stream_hucb.evaluation.report import print_blocks, write_html
from tests.evaluation.replay_logs import CONFIG, events_of, rows, write

MARKUP = "<img src=x>$\\x$[/red]</svg>"


def run(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def log(tmp_path):
    return write(tmp_path / "log.jsonl", events_of(rows(300)))


@pytest.fixture
def result(tmp_path):
    stray = {"type": "click", "request_id": f"{MARKUP}\x1b[2J\u009b", "item_id": "a", "timestamp": 1}
    log = write(tmp_path / "log.jsonl", [*events_of(rows(300)), stray])
    with_paths = CONFIG.changed(
        {"policy.kind": "hucb", "policy.meta_paths": ["user>user>item", "user>item>tag>item"]}
    )
    return replay(
        Log([log]), CONFIG, {MARKUP: with_paths, "_random": CONFIG.changed({"policy.kind": "random"})}
    )


def test_json_from_standard_input(log):
    variant = "popularity:policy.exploration=1,seed=5"
    command = [
        sys.executable,
        "-m",
        "stream_hucb",
        "replay",
        "-",
        "--policy",
        "random",
        "--policy",
        variant,
        "--json",
    ]
    printed = subprocess.run(command, input=log.read_bytes(), capture_output=True, check=True).stdout
    first, second = json.loads(printed)["policies"]
    assert (first["policy"], first["rounds"], second["policy"]) == ("random", 300, variant)
    assert first["estimates"].keys() == {"replay", "ips", "snips", "dr"}
    assert first["estimates"]["dr"].keys() == {"value", "low", "high"}
    assert first["effective_sample_size"] == pytest.approx(second["effective_sample_size"])


def test_warm_replaces_a_snapshot_and_no_other_file(log, tmp_path):
    for _ in range(2):
        assert "Saved" in run("warm", log, "--snapshot", tmp_path / "model")
    (tmp_path / "other.csv").write_text("precious")
    with pytest.raises(UserError, match="is not a snapshot"):
        run("warm", log, "--snapshot", tmp_path / "other.csv")
    assert (tmp_path / "other.csv").read_text() == "precious"


def test_warm_writes_a_snapshot_with_the_graph(log, tmp_path):
    (tmp_path / "tags.tsv").write_text("a\trock\nnew\trock\n")
    (tmp_path / "c.toml").write_text('[policy]\nmeta_paths = ["user>item>tag>item"]')
    graph = f"item:tag={tmp_path / 'tags.tsv'}"
    printed = run("warm", log, "-c", tmp_path / "c.toml", "--graph", graph, "--snapshot", tmp_path / "model")
    assert re.search(r"rounds shown +300", printed)
    assert "new" in Processor.load(tmp_path / "model").graph.items.names


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--policy", "hucb:policy.betta=1"], "policy.betta: no such setting"),
        (["--policy", "best"], "--policy best: policy.kind"),
        (["--format", "xml"], "no such format"),
        (["--column", "rewrd=x"], "no such column"),
        (["--report", "LOG"], "would be overwritten"),
    ],
)
def test_wrong_options_are_named(log, options, message):
    with pytest.raises(UserError, match=message):
        run("replay", log, *(log if option == "LOG" else option for option in options))


def test_the_terminal_shows_ids_as_text(result, capsys):
    print_blocks(presentation.summary(result))
    printed = capsys.readouterr().out
    assert f"{MARKUP}: " in printed
    assert re.search(r"orphan events +1", printed)
    assert not {"\x1b", "\u009b"} & set(printed)


PROBE = """<iframe src="report.html" width="900"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  document.querySelector("pre").textContent = encodeURIComponent(JSON.stringify({
    sections: all("h2").map(each => each.textContent),
    chartHeights: all("figure > svg").map(each => each.getBoundingClientRect().height),
    labels: all("svg text").map(each => each.textContent),
    cells: all("td").map(each => each.textContent),
    foreign: all("img, script, link").length + frames[0].performance.getEntriesByType("resource").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  }));
};</script>"""


def in_browser(folder):
    """What a script sees of folder/report.html once it is laid out."""
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no Chromium on PATH")
    (folder / "probe.html").write_text(PROBE)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"
    flags += " disable-component-update allow-file-access-from-files dump-dom"
    flags += " no-sandbox" if hasattr(os, "geteuid") and os.geteuid() == 0 else ""
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={folder / 'profile'}"]
    shown = subprocess.run(
        [*command, (folder / "probe.html").as_uri()], capture_output=True, text=True, timeout=120
    )
    return json.loads(unquote(re.search("<pre>(.+)</pre>", shown.stdout)[1]))


def test_the_page_in_a_browser(result, tmp_path):
    write_html(presentation.page(result), tmp_path / "report.html")
    seen = in_browser(tmp_path)
    assert seen["sections"] == ["Verdict", "Over time", "Estimators", "Meta-paths", "The log's health"]
    assert len(seen["chartHeights"]) == 5
    assert min(seen["chartHeights"]) > 100
    assert {MARKUP, "_random", "user>item>tag>item"} <= set(seen["labels"])
    assert MARKUP in seen["cells"]
    assert (seen["foreign"], seen["overflow"]) == (0, 0)
