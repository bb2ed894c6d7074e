import random
import uuid

from stream_hucb.feedback.shelf import Shelf
from stream_hucb.storage.entries import pack


def test_any_bytes_come_back_the_same_and_their_memory_is_used_again():
    rng, shelf, sizes = random.Random(0), Shelf(), []
    pieces = [pack(value) for value in (str(uuid.UUID(int=7**45)), "", "a", "b" * 300, 2**41, 2**41 + 9, 0.5)]
    pieces += [bytes([first]) for first in (0x92, 0x98, 0x9F, 0xC4, 0xC6, 0xD9, 0xDB, 0xDC, 0, 40)]
    records = {
        rng.getrandbits(63): b"\x96\x03"
        + b"".join(rng.choices([*pieces, rng.randbytes(9)], k=rng.randrange(200)))
        for _ in range(3000)
    }
    for _ in range(3):
        shelf.add(list(records.values()), [fact for key in records for fact in (key, len(records[key]), 0)])
        assert b"".join(bytes(part[3:]) for part in shelf.read(list(records))) == b"".join(records.values())
        assert shelf.drop(list(records), 3) == len(records)
        assert not list(shelf.state()["ids"])
        sizes.append((shelf._rounds.data.free[0], shelf._ids.data.free[0]))
    assert sizes[0] == sizes[2]
