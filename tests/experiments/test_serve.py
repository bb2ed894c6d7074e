import json
import signal
import threading

import pytest

from stream_hucb.errors import UserError
from stream_hucb.journal.audit import Audit
from stream_hucb.local.history import FolderHistory, present_state
from tests.kafka.commands import command
from tests.serving.served import Served, clicked, item, shown, until

PLAIN = '[policy]\nkind = "popularity"\n[feedback]\nwindow_seconds = {window}\n'
EXPERIMENT = """
[experiment]
name = "{}"
variants = [{{ name = "old", share = 0.5 }}, {{ name = "new", share = 0.5, policy = {{ kind = "random" }} }}]
"""
OLDER = PLAIN.format(window=0.5)


def configure(server, text, *options):
    (file := server.folder.with_name("changed.toml")).write_text(text)
    return command("configure", "-c", file, "--data", server.folder, *options)


def status(server):
    return json.loads(command("status", "--json", "--data", server.folder))


def test_an_experiment_is_started_changed_and_ended_under_load(tmp_path):
    decisions, stopped = [], threading.Event()

    def visit():
        while not stopped.wait(0.005):
            decisions.append(decision := server.recommend(user_id=f"u{len(decisions) % 50}"))
            server.send(shown(decision), clicked(decision))

    def flows():
        start = len(decisions)
        until(lambda: len(decisions) > start + 30)
        return {decision["variant"] for decision in decisions[start + 1 :]}

    with Served(tmp_path, settings=OLDER) as server:
        server.send(*map(item, "abc"))
        (load := threading.Thread(target=visit, daemon=True)).start()
        assert "dry run" in configure(server, OLDER + EXPERIMENT.format("one"), "--dry-run")
        assert flows() == {None}
        assert configure(server, OLDER + EXPERIMENT.format("one")).startswith("experiment: none -> {")
        assert flows() == {"old", "new"}
        with pytest.raises(UserError, match="'one' is running"):
            configure(server, OLDER + EXPERIMENT.format("one").replace('"new"', '"newer"'))
        configure(server, PLAIN.format(window=0.2) + EXPERIMENT.format("two").replace('"new"', '"newer"'))
        assert flows() == {"old", "newer"}
        assert "Experiment two" in command("status", "--url", server.url)
        configure(server, PLAIN.format(window=0.2).replace("popularity", "random"))
        assert flows() == {None}
        stopped.set()
        load.join()
        until(lambda: server.count("slates") == len(decisions))
        assert server.stop() == 0
    history = FolderHistory(server.folder)
    audit = Audit(history.processor, history.entries)
    assert (list(audit.differences()), audit.counts["same"]) == ([], len(decisions))
    assert history.processor.digest() == present_state(server.folder).digest()
    assert (status(server)["policy"], status(server)["last_experiment"]["name"]) == ("random", "two")


def test_a_restart_takes_an_edited_file_until_configure_has_spoken(tmp_path):
    with Served(tmp_path, settings=OLDER) as server:
        server.stop()
    with Served(tmp_path, settings=OLDER + EXPERIMENT.format("edited")) as server:
        assert status(server)["experiment"]["name"] == "edited"
        configure(server, newer := PLAIN.format(window=9) + EXPERIMENT.format("live"))
        server.stop(signal.SIGKILL)
    with pytest.raises(UserError, match="nothing is serving"):
        configure(server, OLDER)
    for file in (newer, OLDER):
        with Served(tmp_path, settings=file) as server:
            assert status(server)["experiment"]["name"] == "live"
    assert "not the file's, for: feedback.window_seconds, experiment" in server.log.read_text()
