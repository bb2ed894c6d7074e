"""A data folder's lock. Its file also says where the process that holds it listens."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from stream_hucb.errors import UserError

_LOCK = "lock"


@contextmanager
def locked(folder: Path) -> Iterator[TextIO]:
    """Gives the file for the address. The system lets go of it when the process ends, however it ends."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / _LOCK).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"{folder} is in use by another process: stop it, or name another folder"
            ) from None
        lock.truncate(0)
        yield lock


def address_of(folder: Path) -> str | None:
    """Where the folder is being served, if it is."""
    if (folder / _LOCK).exists():
        with (folder / _LOCK).open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return lock.read().strip() or None
    return None
