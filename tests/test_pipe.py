import errno
import json
import signal
import subprocess
import sys

from stream_hucb import Processor
from stream_hucb.cli.pipe import pipe
from tests.driver import PATHS, Driver, click, edge, impression, processor, request

COMMAND = [sys.executable, "-m", "stream_hucb"]


def lines(*events):
    return "".join(event.model_dump_json() + "\n" for event in events)


def run(*arguments, text=""):
    return subprocess.run([*COMMAND, *map(str, arguments)], input=text, capture_output=True, text=True)


def test_a_round_a_bad_line_and_an_unused_edge():
    text = lines(
        edge("item:a", "brand:b"), request(1, candidates=["a"]), impression(1, "a"), click(1, "a", 4)
    )
    done = run("pipe", text=text + "\nnonsense\n")
    outputs = {output["type"]: output for output in map(json.loads, done.stdout.splitlines())}
    assert outputs["decision"]["items"] == ["a"]
    assert outputs["outcome"]["rewards"] == [1]
    assert (outputs["rejected"]["original"], outputs["rejected"]["source"]) == ("nonsense", "<stdin>:6")
    assert "brand-item edges that no meta-path uses: 1" in done.stderr
    assert done.returncode == 0


def test_it_answers_at_once_and_a_signal_loses_no_open_window(tmp_path):
    command = [*COMMAND, "pipe", "--snapshot", tmp_path / "model"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as child:
        print(lines(impression(1, "a"), request(2, candidates=["a"])), file=child.stdin, flush=True)
        assert json.loads(child.stdout.readline())["request_id"] == "2"
        child.send_signal(signal.SIGTERM)
        assert child.wait(30) == 0
    assert Processor.load(tmp_path / "model").open_windows == 1
    later = lines(click(1, "a", 5), request(3, seconds=700), request(4, seconds=701))
    outputs = map(json.loads, run("pipe", "--snapshot", tmp_path / "model", text=later).stdout.splitlines())
    assert [output["rewards"] for output in outputs if output["type"] == "outcome"] == [[1]]


def test_a_damaged_snapshot_is_left_alone(tmp_path):
    (tmp_path / "model").write_bytes(b"something else")
    done = run("pipe", "--snapshot", tmp_path / "model")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert (tmp_path / "model").read_bytes() == b"something else"


def test_inspect(tmp_path):
    driver = Driver(processor(meta_paths=PATHS))
    driver.processor.process(
        [edge("item:a", "tag:t"), edge("item:[red]b", "tag:t"), edge("user:u", "user:v")]
    )
    driver.teach("u", ["a"], ["a"])
    driver.processor.save(tmp_path / "model")
    facts = json.loads(run("inspect", tmp_path / "model", "--user", "u", "--item", "a", "--json").stdout)
    assert facts["nodes"] == {"user": 2, "item": 2, "tag": 1}
    assert facts["edges"] == {"item-user": 1, "user-user": 1, "item-tag": 2}
    assert facts["item"]["neighbours"]["user>item>tag>item"] == {"[red]b": 1}
    assert list(facts["user"]["path_weights"]) == PATHS
    assert facts["user"]["latest_items"] == ["a"]
    assert "[red]b" in run("inspect", tmp_path / "model", "--item", "a").stdout
    assert "no user 'nobody'" in run("inspect", tmp_path / "model", "--user", "nobody").stderr


def test_a_full_disk_stops_no_answer_and_the_save_is_tried_again(tmp_path, monkeypatch, caplog, capfd):
    Processor().save(tmp_path / "model")
    save, tries = Processor.save, []

    def full_at_first(self, path):
        tries.append(path)
        if len(tries) == 1:
            raise OSError(errno.ENOSPC, "No space left on device")
        save(self, path)

    monkeypatch.setattr(Processor, "save", full_at_first)
    monkeypatch.setattr("stream_hucb.cli.pipe._SAVE_EVERY_SECONDS", 0)
    monkeypatch.setattr("stream_hucb.cli.pipe._RETRY_SECONDS", 0)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    (tmp_path / "in").write_text(lines(impression(1, "a"), request(2, candidates=["a"])))
    with (tmp_path / "in").open() as source:
        monkeypatch.setattr("sys.stdin", source)
        pipe(snapshot=tmp_path / "model")
    assert json.loads(capfd.readouterr().out)["request_id"] == "2"
    assert f"{tmp_path / 'model'} was not saved: No space left on device. Trying again" in caplog.text
    assert len(tries) > 2
    assert Processor.load(tmp_path / "model").open_windows == 1
