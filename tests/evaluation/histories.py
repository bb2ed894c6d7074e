"""Small histories as files."""

from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from stream_hucb.cli import build_app
from tests.driver import T0

EXAMPLE = Path(__file__).parents[2] / "examples" / "history"
MINUTE = 60_000


def run(*arguments):
    return CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False).stdout


def write(path, rows, header="user_id,item_id,timestamp"):
    path.write_text("".join(f"{line}\n" for line in [header, *(",".join(map(str, row)) for row in rows)]))
    return path


def noise(count, basket=1, items=200, seed=0):
    """Random items for users of very unequal activity. A basket's rows share a time, and are sorted by id."""
    rng = np.random.default_rng(seed)
    return [
        (f"u{user}", f"i{item:03}", T0 + moment * MINUTE)
        for moment, user in enumerate((300 * rng.random(count // basket) ** 2).astype(int))
        for item in np.sort(rng.choice(items, basket, replace=False))
    ]


def chains(users, items=100):
    """Each user takes six items in a row, from a random one on."""
    firsts = np.random.default_rng(0).integers(items, size=users)
    return [
        (f"u{user}", f"i{(first + step) % items}", T0 + (6 * user + step) * MINUTE)
        for user, first in enumerate(firsts)
        for step in range(6)
    ]
