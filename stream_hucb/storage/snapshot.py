"""The snapshot file: named parts that each have a version, checksummed, with no pickle.

    magic (8 bytes) | format version (4, big-endian) | blocks (blocks.py)

The blocks hold one value (values.py) for each part: the list of its name, its version and its state. A part
begins a new block. Nothing seeks, so a pipe will do for a file.
"""

import os
import struct
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from xxhash import xxh3_128

from stream_hucb.errors import UserError
from stream_hucb.storage.blocks import BlockReader, BlockWriter, SnapshotError, read_up_to
from stream_hucb.storage.entries import FORMAT_VERSION
from stream_hucb.storage.migrations import container
from stream_hucb.storage.values import pieces_of, read_value

__all__ = ["Part", "SnapshotError", "digest", "read", "require_replaceable", "save", "write"]

_MAGIC = b"HUCBSNAP"
_HEADER = struct.Struct(">8sI")


class Part(NamedTuple):
    name: str
    version: int
    # Plain values and NumPy arrays. Tuples come back as lists.
    state: Any


def write(file: BinaryIO, parts: Iterable[Part]) -> None:
    blocks = BlockWriter(file, _HEADER.pack(_MAGIC, FORMAT_VERSION))
    for part in parts:
        for piece in pieces_of(part):
            blocks.write(piece)
        blocks.end_block()
    blocks.end()


def read(file: BinaryIO) -> Iterator[Part]:
    """The parts, each checked and read only when it is asked for. Their arrays are the caller's to keep.

    Only a caller that reads to the end knows that no part is missing. A file of format 1 is one part.
    """
    header = read_up_to(file, _HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise SnapshotError("this is not a stream-hucb snapshot")
    _, version = _HEADER.unpack(header)
    if version > FORMAT_VERSION:
        raise SnapshotError(f"the snapshot has format {version}, from a later release; upgrade stream-hucb")
    if version == 1:
        yield Part(container.PART_NAME, 1, container.read_format_1(header, file.read()))
        return
    blocks = BlockReader(file, header)
    while blocks.has_more():
        yield Part(*read_value(blocks))


def digest(parts: Iterable[Part]) -> str:
    """Equal for equal parts."""
    hasher = xxh3_128()
    for part in parts:
        for piece in pieces_of(part):
            hasher.update(piece)
    return hasher.hexdigest()


def require_replaceable(path: Path) -> None:
    """For commands: a slip in the arguments must not destroy a log."""
    if path.is_file():
        with path.open("rb") as file:
            if not _MAGIC.startswith(file.read(len(_MAGIC))):
                raise UserError(f"{path} exists and is not a snapshot: remove it, or name another file")


def save(path: str | Path, parts: Iterable[Part]) -> None:
    """Replace the file in one step: a crash or a full disk leaves the old one whole."""
    path = Path(path).resolve()
    try:
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with open(descriptor, "wb") as file:
            write(file, parts)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            os.chmod(temporary, path.stat().st_mode)
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise
    if os.name == "posix":
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
