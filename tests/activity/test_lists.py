"""The pool of lists beside plain Python lists."""

import numpy as np
import pytest

from stream_hucb.kernels import lists as kernels
from stream_hucb.kernels.lists import Lists

RECORD, OWNERS, KEYS = np.dtype([("value", "i8")]), 5, 20


def blank():
    lists = Lists(RECORD, 256)
    lists.fit("owners", OWNERS)
    return lists


def contents(lists, owner):
    places = slice(*kernels.extent(lists.data, owner))
    return list(zip(lists.data.keys[places].tolist(), lists.data.records["value"][places], strict=True))


@pytest.mark.parametrize("seed", range(3))
def test_lists_agree_with_plain_ones(seed):
    """Run as Python, the kernels have their bounds checked."""
    rng, lists, plain = np.random.default_rng(seed), blank(), [[] for _ in range(OWNERS)]
    for step in range(2500):
        owner, key, roll = rng.integers(OWNERS), int(rng.integers(KEYS)), rng.random()
        own = plain[owner]
        if roll < 0.62 and len(own) < 100:
            lists.data.records["value"][kernels.append(lists.data, owner, key)] = step
            own.append((key, step))
            if kernels.is_low(lists.data):
                lists.make_room()
        elif roll < 0.97 and own:
            place = 0 if roll < 0.8 else rng.integers(len(own))
            kernels.remove(lists.data, owner, kernels.extent(lists.data, owner)[0] + place)
            del own[place]
        elif roll < 0.975:
            kernels.clear(lists.data, owner)
            own.clear()
        elif roll < 0.99:
            kernels.remove_keys(lists.data, np.arange(KEYS) == key)
            plain = [[entry for entry in each if entry[0] != key] for each in plain]
        else:
            saved, lists = lists, blank()
            for chunk in saved.chunks():
                lists.add_chunk(chunk)
        assert [contents(lists, each) for each in range(OWNERS)] == plain
        places = [place for place, entry in enumerate(plain[owner]) if entry[0] == key]
        start = kernels.extent(lists.data, owner)[0]
        assert kernels.find_last(lists.data, owner, key) == (start + places[-1] if places else -1)


def test_freed_blocks_are_used_again():
    lists, lengths = blank(), set()
    for turn in range(20):
        for key in range(50):
            kernels.append(lists.data, turn % OWNERS, key)
            lists.make_room()
        kernels.clear(lists.data, turn % OWNERS)
        lengths.add(int(lists.data.free[0]))
    assert len(lengths) == 1


def test_lists_are_saved_a_few_owners_at_a_time(monkeypatch):
    monkeypatch.setattr(kernels, "_ENTRIES_PER_CHUNK", 8)
    lists, loaded = blank(), blank()
    for owner, length in enumerate([20, 0, 3, 9, 0]):
        for key in range(length):
            kernels.append(lists.data, owner, key)
            lists.make_room()
    chunks = list(lists.chunks())
    for chunk in chunks:
        loaded.add_chunk(chunk)
    assert len(chunks) > 1
    assert all(contents(loaded, owner) == contents(lists, owner) for owner in range(OWNERS))
