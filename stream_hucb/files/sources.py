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

TOO_LARGE = f"an event or a row may have at most {MAX_EVENT_BYTES:,} bytes"

Source = str | Path | IO[bytes]
Types = tuple[str, str]
Kind = Literal["json", "avro", "parquet", "table"]

_TYPED_PATH = re.compile(r"([\w-]+):([\w-]+)=(.+)")
STREAM_NAMES = ("<stdin>", "<stream>")
_JSON_SUFFIXES = {".json", ".jsonl", ".ndjson"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".dat", ".inter", ".item"}


def name_of(source: Source) -> str:
    return str(source) if isinstance(source, str | Path) else str(getattr(source, "name", "<stream>"))


def files_in(path: str | Path) -> list[Path]:
    """A folder stands for its files, but for hidden ones, notes and the markers that export jobs leave."""
    if not Path(path).is_dir():
        return [Path(path)]
    found = (file for file in Path(path).rglob("*") if file.is_file())
    return sorted(file for file in found if not file.name.startswith((".", "_", "README", "LICENSE")))


def split_types(source: Source) -> tuple[Source, Types | None]:
    """The file and node types of an argument such as item:tag=tags.tsv, without any hints behind it."""
    source = split_hints(source)[0]
    if isinstance(source, str | Path) and not Path(source).exists():  # noqa: SIM102
        if typed := _TYPED_PATH.fullmatch(str(source)):
            return Path(typed[3]), (typed[1], typed[2])
    return source, None


def split_hints(source: Source) -> tuple[Source, dict[str, str]]:
    """The file that an argument such as tags.csv:header=no names, and the hints behind it."""
    hints: dict[str, str] = {}
    while isinstance(source, str | Path) and not Path(source).exists():
        hinted = re.fullmatch(r"(.+):(\w+)=([^/=]+)", str(source))
        if not hinted or not (re.search(r"[./=]", hinted[1]) or Path(hinted[1]).is_file()):  # item:tag=FILE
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
        if file.peek(4).startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            raise UserError(f"{name_of(source)} is a workbook or a zip archive: save or unpack it as CSV")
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
    if start.lstrip()[:1] in (b"{", b"[") or suffixes & _JSON_SUFFIXES or name in STREAM_NAMES:
        return "json"
    return "table" if suffixes & _TABLE_SUFFIXES or b"{" not in start else "json"
