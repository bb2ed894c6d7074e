import io
import logging
import random
import subprocess
import sys
import uuid
from collections import Counter
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from stream_hucb.config.core import FeedbackSettings
from stream_hucb.feedback import Claimed, held
from stream_hucb.feedback.closed_ids import ClosedIds
from stream_hucb.feedback.windows import Windows
from stream_hucb.storage import snapshot
from stream_hucb.storage.entries import Clicked, Decided, Details, Shown, pack
from stream_hucb.storage.migrations.windows import open_clicks, windows_from_format_1

T0 = 1_800_000_000_000


def row(text):
    return text.encode().ljust(96, b".")


def decided(items="ab", name="r", user="u", at=T0, candidates=None, **fields):
    items = tuple(items)
    chances = tuple(1 / (2 + slot) for slot in range(len(items)))
    details = pack(Details(max(len(items), 1), candidates or list(items), None, {"page": "home"}))
    notes = b"".join(row(f"ours {item}") for item in items)
    reasons = [{"taste": 0.25}] * len(items)
    return Decided(
        name, user, at, at, items, chances, chances, "fused", 7, details, True, (), reasons, notes, **fields
    )


def shown(items="ab", name="r", user=None, at=T0, **fields):
    return Shown(name, user, at, at, tuple(items), **fields)


def clicked(item, name="r", at=T0, reward=1.0):
    return Clicked(name, item, at, at, reward)


def answer_in(entry):
    return replace(entry, details=b"", notes=b"")


def note(slate):
    return b"".join(row(f"{slate.user_id} {item}") for item in slate.items)


def new(**settings):
    return Windows(FeedbackSettings(**settings), note)


def give(windows, *entries):
    takers = {Decided: windows.decide, Shown: windows.show, Clicked: windows.click}
    return [noticed for entry in entries if (noticed := takers[type(entry)](entry))]


def tick(windows, seconds):
    before = windows.clock.now
    windows.clock.tick(T0 + int(seconds * 1000))
    return windows.advance(before, windows.clock.now)


def parts(windows):
    return [snapshot.Part("windows", 1, windows.state())]


def reloaded(windows, **settings):
    snapshot.write(file := io.BytesIO(), parts(windows))
    [part] = snapshot.read(io.BytesIO(file.getvalue()))
    windows = new(**settings)
    windows.restore(part.state)
    return windows


def tally(notices):
    """What has counted for the items, and what for the user `u`."""
    for_items, for_user = Counter(), Counter()
    for noticed in notices:
        fresh = [*noticed.shown, *(f"click {click.item_id}" for click in noticed.clicks)]
        for_items.update(fresh)
        if noticed.user_id == "u":
            for_user.update(fresh)
            if isinstance(noticed, Claimed):
                for_user.update(
                    [*noticed.earlier_shown, *(f"click {c.item_id}" for c in noticed.earlier_clicks)]
                )
    return for_items, for_user


@pytest.fixture(params=["objects", "shelved"])
def anywhere(request, monkeypatch):
    """Run the test again with the rounds packed away after every step."""
    if request.param == "shelved":
        for name in ("decide", "show", "click"):

            def then_shelve(self, entry, step=getattr(Windows, name)):  # noqa: B008
                result = step(self, entry)
                self.state()
                return result

            monkeypatch.setattr(Windows, name, then_shelve)


@pytest.mark.usefixtures("anywhere")
class TestOneRound:
    @pytest.mark.parametrize("shown_on", ["impression", "decision"])
    def test_everything_counts_once_and_the_slate_is_ours_in_any_order(self, shown_on):
        entries = [
            decided("abc"),
            shown("a"),
            shown("c", positions=(3,)),
            clicked("c"),
            clicked("c", reward=2.0),
        ]
        expected = Counter([*("ac" if shown_on == "impression" else "abc"), "click c"])
        for order in permutations(entries):
            windows = new(shown_on=shown_on)
            assert tally(give(windows, *order)) == (expected, expected)
            [slate] = windows.flush()
            assert (slate.user_id, slate.probabilities, slate.rewards) == ("u", (1 / 2, 1 / 4), (0, 2))
            assert (slate.notes, slate.details) == (row("ours a") + row("ours c"), entries[0].details)

    def test_another_systems_slate_is_noted_for_its_user_in_any_order(self):
        for order in permutations([decided("ab"), shown("x"), shown("y", positions=(2,))]):
            windows = new()
            give(windows, *order)
            [slate] = windows.flush()
            assert (slate.probabilities, slate.votes, slate.notes) == (None, None, row("u x") + row("u y"))

    def test_a_tile_that_looked_like_ours_keeps_its_row(self):
        windows = new()
        give(windows, decided("ab"), shown("a"), shown("x", positions=(2,)))
        assert windows.flush()[0].notes == row("ours a") + row("u x")

    def test_notes_are_whole_or_absent(self):
        windows = Windows(FeedbackSettings())
        give(windows, decided("ab"), shown("ax"))
        assert windows.flush()[0].notes == b""

    @pytest.mark.parametrize("shown_on", ["impression", "decision"])
    def test_an_external_variant_names_the_callers_slate(self, shown_on):
        external = decided("", session_id="s", surface="home", variant="legacy")
        for order in permutations([external, shown("xy")]):
            windows = new(shown_on=shown_on)
            give(windows, *order)
            [slate] = windows.flush()
            assert (slate.items, slate.probabilities, slate.notes) == (
                ("x", "y"),
                None,
                row("u x") + row("u y"),
            )
            assert (slate.session_id, slate.surface, slate.variant) == ("s", "home", "legacy")

    def test_a_click_on_a_decided_item_counts_though_no_impression_comes(self):
        windows = new()
        assert tally(give(windows, decided(), clicked("b"), clicked("z")))[1] == {"click b": 1}
        assert tick(windows, 700) == []
        assert [refusal.reason for refusal in windows.refused] == ["orphan_click"] * 2
        assert give(windows, clicked("b")) == []

    def test_a_late_click_is_refused_but_counts_once_while_the_round_is_held(self):
        windows = new()
        give(windows, shown("abc", user="u"), clicked("a"))
        assert len(tick(windows, 630)) == 1
        assert tally(give(windows, *map(clicked, "abbz")))[1] == {"click b": 1}
        tick(windows, 1000)
        assert give(windows, clicked("c")) == []
        assert [refusal.reason for refusal in windows.refused] == ["late_click"] * 5

    def test_a_repeated_request_finds_the_same_decision_after_its_window(self):
        windows, first = new(), decided()
        give(windows, first, shown(), decided("xy"))
        tick(windows, 600)
        tick(windows, 899)
        assert (answer_in(windows.decision("r")), windows.is_open("r")) == (answer_in(first), False)
        tick(windows, 900)
        assert windows.decision("r") is None

    def test_erasure_takes_the_user_and_their_sessions_alone(self):
        windows = new()
        give(
            windows,
            decided(name="1", user="gone"),
            shown(name="2", user="gone"),
            shown(name="3", session_id="s"),
        )
        give(windows, shown(name="4", user="stays", session_id="s"), shown(name="5", session_id="t"))
        windows.erase("gone", ["s"])
        assert b"gone" not in b"".join(block.tobytes() for block in windows.state()["rounds"]["rounds"])
        assert give(windows, shown(name="1"), clicked("a", "2")) == []
        assert ([slate.request_id for slate in windows.flush()], windows.open_count) == (["4", "5"], 0)

    def test_the_cap_takes_only_decisions_that_were_never_shown(self, caplog):
        windows = new(max_open_windows=2)
        give(windows, decided(name="shown"), shown(name="shown"))
        with caplog.at_level(logging.WARNING):
            give(windows, *(decided(name=name) for name in "1234"))
        assert [name for name in ["shown", *"1234"] if windows.decision(name)] == ["shown", "3", "4"]
        assert (windows.evicted_decisions, caplog.text.count("max_open_windows")) == (2, 1)
        windows.reconfigure(FeedbackSettings(max_open_windows=3, window_seconds=5))
        give(windows, decided(name="5"))
        assert (windows.evicted_decisions, len(tick(windows, 5))) == (2, 1)


def journal(seed, length):
    """Entries over few enough ids that repeats, stragglers and erasures all occur."""
    rng, now = random.Random(seed), 0
    names = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(length // 3 + 30)]
    catalogue = [*names[:20], "", "é" * 200, "a", "x" * 40, names[0].upper()]
    for step in range(length):
        name, at = names[step // 3 + rng.randrange(30)], T0 + now * 1000 + rng.randrange(-9000, 9000)
        user, session = rng.choice([None, *names[:9]]), rng.choice([None, None, "s", "t"])
        items, roll = rng.sample(catalogue[:4], rng.randint(1, 2)), rng.random()
        if roll < 0.35:
            candidates = rng.choices(catalogue, k=rng.choice([3, 25, 70, 900]))
            yield decided(items, name, user, at, candidates, session_id=session)
        elif roll < 0.7:
            yield shown(items, name, user, at, session_id=session)
        elif roll < 0.9:
            yield clicked(items[0], name, at, rng.random())
        elif roll < 0.99:
            yield (now := now + rng.randrange(20))
        else:
            yield rng.choice(names[:9])


def play(entries, reload_every=None, **settings):
    windows, outputs = new(**settings), []
    for step, entry in enumerate(entries):
        if isinstance(entry, str):
            windows.erase(entry, ["s"])
        else:
            outputs += tick(windows, entry) if isinstance(entry, int) else give(windows, entry)
        outputs += [*windows.refused, windows.open_count, windows.decision(getattr(entry, "request_id", ""))]
        windows.refused.clear()
        if reload_every and step % reload_every == 0:
            windows = reloaded(windows, **settings)
    return outputs, snapshot.digest(parts(windows)), windows


@pytest.mark.parametrize("seed", range(4))
def test_shelving_and_restarts_are_invisible(seed, monkeypatch):
    settings = {"window_seconds": 60, "decision_seconds": 100, "closed_seconds": 80, "max_open_windows": 15}
    settings["shown_on"] = ["impression", "decision"][seed % 2]
    entries = list(journal(seed, 2500))
    *expected, _ = play(entries, **settings)
    assert list(play(entries, 97, **settings)[:2]) == expected
    monkeypatch.setattr(held, "_MOST_RECENT", 2)
    *found, windows = play(entries, **settings)
    assert found == expected
    for days in (1, 2, 3, 4):
        tick(windows, days * 86_400)
    state = windows.state()
    assert (state["open"], state["unshown_decisions"], state["closed_ids"]["times"]) == (0, 0, [])
    assert [*state["rounds"]["rounds"], *state["rounds"]["ids"]] == []


def test_many_rounds_keep_their_own_details():
    rng = random.Random(0)
    ids = [str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(20_000)]
    entries = [decided(ids[n : n + 1], ids[n], ids[n // 2], T0 + n, rng.sample(ids, 25)) for n in range(9000)]
    entries[5] = decided("a", "large", candidates=ids[:10_000])
    windows = new(shown_on="decision")
    give(windows, *entries)
    windows = reloaded(windows, shown_on="decision")
    assert [windows.decision(entry.request_id) for entry in entries] == entries
    assert {slate.request_id: slate.details for slate in windows.flush()} == {
        entry.request_id: entry.details for entry in entries
    }


def test_a_closed_id_is_kept_for_its_time_and_a_quarter_more_at_most():
    closed, keys = ClosedIds(), np.random.default_rng(0).integers(2**63, size=(300, 40)).tolist()
    for now, batch in enumerate(keys):
        closed.add(batch)
        closed.advance(now, now, 100)
        assert all(key in closed for key in keys[max(now - 100, 0)])
        assert now < 127 or not any(key in closed for key in keys[now - 127])
    assert all(key in closed for batch in keys[199:] for key in batch)


def test_format_1_windows_close_as_they_would_have():
    with (Path(__file__).parents[1] / "formats/1/fused.model").open("rb") as file:
        [part] = snapshot.read(file)
    old, windows = part.state["state"]["windows"], new()
    windows.restore(windows_from_format_1(old))
    count, slates = windows.open_count, windows.flush()
    assert len(slates) == count > 0
    assert not any(slate.notes for slate in slates)
    rewarded = {
        (s.user_id, item) for s in slates for item, got in zip(s.items, s.rewards, strict=True) if got
    }
    assert rewarded <= {(user, click.item_id) for user, click in open_clicks(old)}


def test_warming_up_reaches_every_kernel():
    script = """
from stream_hucb.feedback import windows
from tests.compiled import kernels
windows.warm_up()
print(kernels("stream_hucb.feedback"))
"""
    compiled = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "True" in compiled
    assert "False" not in compiled, compiled
