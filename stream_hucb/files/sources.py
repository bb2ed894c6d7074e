"""Opening the files that events come in."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, Any, Literal, cast

from stream_hucb.errors import UserError
from stream_hucb.events.fields import MAX_EVENT_BYTES
from stream_hucb.events.models import Rejected
from stream_hucb.events.parsing import load_json, reject

MAX_LINE_BYTES = 32 << 20
TOO_LARGE = f"an event or a row may have at most {MAX_EVENT_BYTES:,} bytes"

Source = str | Path | IO[bytes]
Kind = Literal["json", "avro", "parquet", "table"]

_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".dat"}


def name_of(source: Source) -> str:
    return str(source) if isinstance(source, str | Path) else str(getattr(source, "name", "<stream>"))


def files_in(path: str | Path) -> list[Path]:
    """A folder stands for its files, but for hidden ones, notes and the markers that export jobs leave."""
    if not Path(path).is_dir():
        return [Path(path)]
    found = (file for file in Path(path).rglob("*") if file.is_file())
    return sorted(file for file in found if not file.name.startswith((".", "_", "README", "LICENSE")))


def split_hints(source: Source) -> tuple[Source, dict[str, str]]:
    """The file that an argument such as tags.csv:header=no names, and the hints behind it."""
    hints: dict[str, str] = {}
    while isinstance(source, str | Path) and not Path(source).exists():
        if not (hinted := re.fullmatch(r"(.+):([a-z_]+)=([^/=]+)", str(source))):
            break
        source, hints[hinted[2]] = hinted[1], hinted[3]
    return source, hints


@contextmanager
def opened(source: Source) -> Iterator[io.BufferedReader]:
    """The bytes of a file or stream, unzipped, after any byte-order mark. Damage raises a UserError."""
    is_path = isinstance(source, str | Path)
    raw: Any = open(source, "rb", buffering=1 << 16) if isinstance(source, str | Path) else source  # noqa: SIM115
    try:
        file = raw if hasattr(raw, "peek") else io.BufferedReader(raw)
        if file.peek(2).startswith(b"\x1f\x8b"):
            file = io.BufferedReader(cast(Any, gzip.GzipFile(fileobj=file)), 1 << 16)
        if file.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise UserError(f"{name_of(source)}:1: the file is UTF-16; save it as UTF-8")
        if file.peek(3).startswith(codecs.BOM_UTF8):
            file.read(3)
        yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(f"{name_of(source)}: the gzip file is cut short or damaged ({error})") from None
    finally:
        if is_path:
            raw.close()


def kind_of(file: io.BufferedReader, name: str) -> Kind:
    """By the first bytes, then by the name. What has no name, such as standard input, is JSON."""
    start, suffixes = file.peek(4), set(PurePath(name.lower()).suffixes)
    if start.startswith(b"Obj\x01"):
        return "avro"
    if start.startswith(b"PAR1"):
        return "parquet"
    if start.lstrip()[:1] in (b"{", b"[") or suffixes & _JSON_SUFFIXES or name.startswith("<"):
        return "json"
    return "table" if suffixes & _TABLE_SUFFIXES or b"{" not in start else "json"


def json_lines(file: IO[bytes], name: str) -> Iterator[tuple[int, Any]]:
    """Each line's number and its data, or a `Rejected`. A line is given as soon as it is complete."""
    number, read = 0, file.readline
    while line := read(MAX_LINE_BYTES):
        number += 1
        try:
            yield number, load_json(line)
        except ValueError as error:
            if (data := _unreadable(file, line, error, f"{name}:{number}")) is not None:
                yield number, data


def _unreadable(file: IO[bytes], line: bytes, error: ValueError, place: str) -> Rejected | None:
    if len(line) == MAX_LINE_BYTES:
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = file.readline(MAX_LINE_BYTES)
        return reject("too_large", f"a line may have at most {MAX_LINE_BYTES >> 20} MiB", line, place)
    if line.isspace():
        return None
    cause = str(error).replace("at line 1 column", "at column")
    return reject("undecodable", f"not JSON, one object a line: {cause}", line.rstrip(), place)


def avro_records(file: IO[bytes], name: str) -> Iterator[tuple[int, Any]]:
    import fastavro

    number = 0
    try:
        for number, record in enumerate(fastavro.reader(file), 1):
            yield number, record
    except Exception as error:  # fastavro lets through whatever the wrong bytes happen to cause
        raise UserError(f"{name}:{number + 1}: the Avro file is cut short or damaged ({error})") from None
