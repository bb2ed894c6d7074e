"""Where a command writes a log, and how it prints what callers have named."""

import gzip
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, cast

import typer

from stream_hucb.errors import UserError

LogOutput = Annotated[
    Path | None,
    typer.Option("--output", "-o", dir_okay=False, help="A file in place of standard output; .gz is zipped."),
]
_OTHER_FORMATS = {".avro", ".csv", ".parquet", ".tsv"}


@contextmanager
def written(path: Path | None) -> Iterator[IO[bytes]]:
    """A file gets its name only when it is whole, since half a log would read as a shorter one."""
    if path is None:
        yield sys.stdout.buffer
        return
    if _OTHER_FORMATS & {suffix.lower() for suffix in path.suffixes}:
        raise UserError(f"{path}: the output is JSON Lines, so name it .jsonl or .jsonl.gz")
    special = path.is_symlink() or (path.exists() and not path.is_file())
    partial = path if special else path.with_name(f"{path.name}.partial")
    try:
        with gzip.open(partial, "wb", 3) if path.suffix == ".gz" else open(partial, "wb") as file:
            yield cast(IO[bytes], file)
        if not special:
            partial.replace(path)
    finally:
        if not special:
            partial.unlink(missing_ok=True)


def printable(text: str) -> str:
    """Escapes control characters, so that a name which a caller chose cannot steer a terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)
