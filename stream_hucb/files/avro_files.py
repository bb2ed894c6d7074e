"""Avro container files, read a block at a time so that a small file cannot unpack to a huge one."""

import bz2
import io
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from compression import zstd
from typing import IO, Any

from stream_hucb.errors import UserError
from stream_hucb.events.fields import MAX_EVENT_BYTES
from stream_hucb.files.sources import TOO_LARGE

# Writers start a new block after some tens of kilobytes, and BigQuery after a few megabytes.
_MAX_BLOCK_BYTES = 64 << 20
_MAGIC_BYTES, _SYNC_BYTES, _CHECKSUM_BYTES = 4, 16, 4
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    b"deflate": lambda: zlib.decompressobj(-zlib.MAX_WBITS),
    b"bzip2": bz2.BZ2Decompressor,
    b"xz": lzma.LZMADecompressor,
    b"zstandard": zstd.ZstdDecompressor,
}


def avro_records(file: IO[bytes], name: str) -> Iterator[tuple[int, Any]]:
    """Each record with its number. One that is too large ends the file, since nothing marks the next."""
    import fastavro

    def read(source: IO[bytes], schema: Any) -> Any:
        return fastavro.schemaless_reader(source, schema, None, handle_unicode_errors="replace")

    number = 0
    try:
        file.read(_MAGIC_BYTES)
        header = read(file, {"type": "map", "values": "bytes"})  # fastavro's own reader wants text here
        schema = fastavro.parse_schema(json.loads(header["avro.schema"]), _ignore_default_error=True)
        sync = file.read(_SYNC_BYTES)
        while file.peek(1):  # type: ignore[attr-defined]
            count, size = read(file, "long"), read(file, "long")
            block = _unpacked(file.read(_within_limit(size)), header.get("avro.codec", b"null"))
            if file.read(_SYNC_BYTES) != sync or count > len(block):
                raise ValueError("a block does not end where it should")
            records = io.BytesIO(block)
            for _ in range(count):
                record = _record(records, block, lambda source: read(source, schema))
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
        except EOFError, IndexError, ValueError:
            continue
        records.seek(start + window.tell())
        return record
    raise UserError(TOO_LARGE)


def _unpacked(data: bytes, codec: bytes) -> bytes:
    if codec == b"snappy":
        import cramjam

        _within_limit(cramjam.snappy.decompress_raw_len(data[:-_CHECKSUM_BYTES]))
        return bytes(cramjam.snappy.decompress_raw(data[:-_CHECKSUM_BYTES]))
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
