"""The snapshot file: a state of plain values and arrays, versioned and checksummed, with no pickle.

    magic (8 bytes) | format version (4, big-endian) | Zstandard frame | SHA-256 of all before it (32)

The frame holds a length (8), a MessagePack document of that length, then each array's bytes. In the
document an array is extension 1: its dtype and shape.
"""

import hashlib
import io
import math
import os
import struct
import tempfile
from collections.abc import Iterator
from compression import zstd
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

from stream_hucb.errors import UserError
from stream_hucb.storage.entries import FORMAT_VERSION

_MAGIC = b"HUCBSNAP"
_HEADER = struct.Struct(">8sI")
_LENGTH = struct.Struct(">Q")
_CHECKSUM_BYTES = 32
_ARRAY = 1


class SnapshotError(UserError):
    """The bytes are not a whole snapshot that this release can read."""


def _pieces(state: dict[str, Any]) -> Iterator[bytes | memoryview]:
    arrays: list[NDArray[Any]] = []

    def describe(array: NDArray[Any]) -> msgspec.msgpack.Ext:
        if not isinstance(array, np.ndarray) or array.dtype.hasobject:
            raise TypeError(f"a snapshot holds plain values and numeric arrays, not {type(array).__name__}")
        arrays.append(array)
        return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode([array.dtype.str, array.shape]))

    document = msgspec.msgpack.encode(state, enc_hook=describe)
    yield _LENGTH.pack(len(document))
    yield document
    for array in arrays:
        yield np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def digest(state: dict[str, Any]) -> str:
    hasher = xxh3_128()
    for piece in _pieces(state):
        hasher.update(piece)
    return hasher.hexdigest()


def encode(state: dict[str, Any]) -> bytes:
    output = io.BytesIO()
    output.write(_HEADER.pack(_MAGIC, FORMAT_VERSION))
    with zstd.ZstdFile(output, "w", level=1) as frame:
        for piece in _pieces(state):
            frame.write(piece)
    output.write(hashlib.sha256(output.getbuffer()).digest())
    return output.getvalue()


def verify(data: bytes) -> None:
    """Raise SnapshotError unless the bytes are whole."""
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise SnapshotError("this is not a stream-hucb snapshot")
    if hashlib.sha256(memoryview(data)[:-_CHECKSUM_BYTES]).digest() != data[-_CHECKSUM_BYTES:]:
        raise SnapshotError("the snapshot is damaged or cut short: its checksum does not match")
    _, version = _HEADER.unpack_from(data)
    if version != FORMAT_VERSION:
        raise SnapshotError(f"the snapshot has format {version}, from a later release; upgrade stream-hucb")


def decode(data: bytes) -> dict[str, Any]:
    verify(data)
    frame = zstd.ZstdFile(io.BytesIO(data[_HEADER.size : -_CHECKSUM_BYTES]))
    document = frame.read(_LENGTH.unpack(frame.read(_LENGTH.size))[0])

    def read_array(_: int, description: memoryview) -> NDArray[Any]:
        dtype, shape = msgspec.msgpack.decode(description)
        content = frame.read(math.prod(shape) * np.dtype(dtype).itemsize)
        return np.frombuffer(content, dtype).reshape(shape)

    state: dict[str, Any] = msgspec.msgpack.decode(document, ext_hook=read_array)
    return state


def require_replaceable(path: Path) -> None:
    """For commands: a slip in the arguments must not destroy a log."""
    if path.is_file():
        with path.open("rb") as file:
            if not _MAGIC.startswith(file.read(len(_MAGIC))):
                raise UserError(f"{path} exists and is not a snapshot: remove it, or name another file")


def write_atomically(path: str | Path, data: bytes) -> None:
    """Replace the file in one step: a crash or a full disk leaves the old one whole."""
    path = Path(path).resolve()
    try:
        descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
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
