"""Whatever is done to a table, each reader gives events or an error that a person can act on."""

import random
from contextlib import suppress

import pytest

from stream_hucb import Config
from stream_hucb.errors import UserError
from stream_hucb.evaluation.logs.log import Log
from stream_hucb.events import parse_event
from stream_hucb.files.catalogue import read_catalogue
from stream_hucb.files.event_files import read_events
from stream_hucb.files.history import read_history

TABLES = [
    "user_id,item_id,timestamp,kind,price\nu,a,2024-01-15 12:00,view,1.5\nv,b,1705320000,buy,2\n",
    "request_id,user,item,click,prob,position,candidates,context_a\nr,u,a,1,0.5,1,a|b,x\nr,u,b,0,0.5,2,a|b,3\n",
    "item_id,tags,weight,deleted\n1,a|b,2,no\n2,a,1,yes\n",
    "source_type,source_id,target_type,target_id\nitem,1,tag,a\n",
    "item_id,type,value\n1,tag,a\n1,year,1999\n",
    '{"user": "u", "item": 1, "time": 5}\n{"user": "v", "item": 2, "time": 6, "more": [1]}\n',
]
CELLS = [
    "",
    "NULL",
    "NA",
    "0",
    "-1",
    "1e400",
    "1e30",
    "1,234",
    "01/02/24",
    "9:30",
    "[]",
    "{}",
    "[{",
    "|",
    "é",
]
CELLS += ["Total", "x" * 300, '"', '""', "\0", "\x1f", "\n", "\r", "::", "item", "time", "1.5E+20", "\\ud800"]


def damaged(rng):
    rows = [line.split(",") for line in rng.choice(TABLES).splitlines()]
    for _ in range(rng.randrange(1, 4)):
        row, cell = rng.choice(rows), rng.choice(CELLS)
        place, whole_column = rng.randrange(len(row)), rng.random() < 0.3
        for each in rows[1:] if whole_column else [row]:
            each[place : place + 1] = [cell]
    text = "\n".join(map(",".join, rows))
    return text[: rng.randrange(len(text))] if rng.random() < 0.15 else text


READERS = {
    "history": lambda path: list(read_history(path).interactions()),
    "catalogue": lambda path: read_catalogue(path).nodes,
    "edges": lambda path: list(read_events(path, Config())),
    "typed edges": lambda path: list(read_events(f"item:tag={path}", Config())),
    "log": lambda path: Log([path]).read(Config(), lambda events, _: [event for _, event in events]),
}


@pytest.mark.parametrize("reader", READERS)
def test_a_damaged_table_gives_valid_events_or_a_clear_error(tmp_path, reader):
    path, valid = tmp_path / "table", 0
    for seed in range(60):
        path.write_text(damaged(random.Random(seed)))
        with suppress(UserError):
            for event in (each for each in READERS[reader](path) if each.type != "rejected"):
                assert parse_event(event.model_dump()) == event, seed
                valid += 1
    assert valid
