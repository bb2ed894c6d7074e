"""The records of JSON and Avro files, within the size limit: a small file cannot unpack to a huge one."""

import bz2
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import IO, Any

from stream_hucb.errors import UserError
from stream_hucb.events.fields import MAX_EVENT_BYTES
from stream_hucb.events.parsing import load_json, reject
from stream_hucb.files.sources import STREAM_NAMES, TOO_LARGE, kind_of

# Writers start a new block after some tens of kilobytes, and BigQuery after a few megabytes.
_MAX_BLOCK_BYTES = 64 << 20
_MAX_ARRAY_BYTES = 32 << 20
_MAGIC_BYTES, _SYNC_BYTES, _CHECKSUM_BYTES = 4, 16, 4
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"deflate": lambda: zlib.decompressobj(-zlib.MAX_WBITS),
    b"bzip2": bz2.BZ2Decompressor,
    b"xz": lzma.LZMADecompressor,
    b"zstandard": zstd.ZstdDecompressor,
}


def records_in(file: io.BufferedReader, name: str) -> Iterator[tuple[int, Any]]:
    """Each record's line or number, and its data or a `Rejected`. A file may also be one JSON array."""
    if kind_of(file, name) == "avro":
        return _avro_records(file, name)
    if name in STREAM_NAMES or not re.match(rb"\s*\[\s*\{", file.peek(1)):
        return _json_lines(file, name)
    if len(text := file.read(_MAX_ARRAY_BYTES + 1)) > _MAX_ARRAY_BYTES:
        raise UserError(
            f"{name}: a JSON array may have {_MAX_ARRAY_BYTES >> 20} MiB; write one object a line"
        )
    try:
        return enumerate(load_json(text), 1)
    except ValueError as error:
        raise UserError(f"{name}: neither one JSON array nor one object a line ({error})") from None


def _json_lines(file: IO[bytes], name: str) -> Iterator[tuple[int, Any]]:
    """Each line's number and its data, or a `Rejected`. A line is given as soon as it is complete."""
    number, read = 0, file.readline
    while line := read(MAX_EVENT_BYTES + len("\r\n")):
        number += 1
        if len(line) > MAX_EVENT_BYTES and line[MAX_EVENT_BYTES:] not in (b"\n", b"\r\n"):
            yield number, reject("too_large", TOO_LARGE, line, f"{name}:{number}")
            while line and not line.endswith(b"\n"):
                line = read(MAX_EVENT_BYTES)
            continue
        try:
            yield number, load_json(line)
        except ValueError as error:
            if not line.isspace():
                cause = str(error).replace("at line 1 column", "at column")
                detail = f"not JSON, one object a line: {cause}"
                yield number, reject("undecodable", detail, line.rstrip(), f"{name}:{number}")


def _avro_records(file: io.BufferedReader, name: str) -> Iterator[tuple[int, Any]]:
    """Each record with its number. One that is too large ends the file, since nothing marks the next."""
    from stream_hucb.events.avro_reading import parse_schema, read_record

    number = 0
    try:
        file.read(_MAGIC_BYTES)
        header = read_record(
            file, {"type": "map", "values": "bytes"}
        )  # fastavro's own reader wants text here
        schema = parse_schema(header["avro.schema"])
        sync = file.read(_SYNC_BYTES)
        while file.peek(1):
            count, size = read_record(file, "long"), read_record(file, "long")
            block = _unpacked(file.read(_within_limit(size)), header.get("avro.codec", b"null"))
            if file.read(_SYNC_BYTES) != sync or count > len(block):
                raise ValueError("a block does not end where it should")
            records = io.BytesIO(block)
            for _ in range(count):
                record = _record(records, block, lambda source: read_record(source, schema))
                number += 1
                yield number, record
    except UserError as error:
        raise UserError(f"{name}:{number + 1}: {error}") from None
    except Exception as error:  # fastavro lets through whatever the wrong bytes happen to cause
        raise UserError(f"{name}:{number + 1}: the Avro file is cut short or damaged ({error})") from None


def _record(records: io.BytesIO, block: bytes, read: Callable[[IO[bytes]], Any]) -> Any:
    start = records.tell()
    if len(block) - start <= MAX_EVENT_BYTES:
        return read(records)
    for size in (MAX_EVENT_BYTES >> 8, MAX_EVENT_BYTES):  # most records fit the first, which is quick to copy
        window = io.BytesIO(block[start : start + size])
        try:
            record = read(window)
        except ValueError:
            continue
        records.seek(start + window.tell())
        return record
    raise UserError(TOO_LARGE)


def _unpacked(data: bytes, codec: bytes) -> bytes:
    if codec == b"snappy":
        import cramjam

        _within_limit(cramjam.snappy.decompress_raw_len(data[:-_CHECKSUM_BYTES]))
        return bytes(cramjam.snappy.decompress_raw(data[:-_CHECKSUM_BYTES]))
    if codec == b"lz4":  # not in Avro's specification, but fastavro writes it
        import cramjam

        _within_limit(int.from_bytes(data[:4], "little"))
        return bytes(cramjam.lz4.decompress_block(data))
    if codec in _DECOMPRESSORS:
        data = _DECOMPRESSORS[codec]().decompress(data, _MAX_BLOCK_BYTES + 1)
        _within_limit(len(data))
    elif codec != b"null":
        raise UserError(
            f"Avro has no codec {codec[:20].decode(errors='replace')!r}: write the file with another"
        )
    return data


def _within_limit(size: int) -> int:
    if not 0 <= size <= _MAX_BLOCK_BYTES:
        raise UserError(f"a block of an Avro file may have at most {_MAX_BLOCK_BYTES >> 20} MiB")
    return size
