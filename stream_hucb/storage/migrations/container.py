"""Reads a snapshot file of format 1.

    magic (8 bytes) | format version (4, big-endian) | Zstandard frame | SHA-256 of all before it (32)

The frame holds a length (8), a MessagePack document of that length, then each array's bytes. In the
document an array is extension 1: its dtype and shape.
"""

import hashlib
import io
from compression import zstd
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_hucb.kernels.store import adoptable
from stream_hucb.storage.blocks import DAMAGED, SnapshotError

PART_NAME = "format 1"
_CHECKSUM_BYTES = 32


def read_format_1(header: bytes, rest: bytes) -> dict[str, Any]:
    """The whole document, with its "settings" and its "state"."""
    checksum = hashlib.sha256(header)
    checksum.update(memoryview(rest)[:-_CHECKSUM_BYTES])
    if checksum.digest() != rest[-_CHECKSUM_BYTES:]:
        raise SnapshotError(DAMAGED)
    frame = zstd.ZstdFile(io.BytesIO(rest))  # never read as far as the checksum

    def read_array(_: int, description: memoryview) -> NDArray[Any]:
        dtype, shape = msgspec.msgpack.decode(description)
        array = adoptable(tuple(shape), dtype)
        frame.readinto(array.reshape(-1).view(np.uint8).data)
        return array

    document: dict[str, Any] = msgspec.msgpack.decode(
        frame.read(int.from_bytes(frame.read(8))), ext_hook=read_array
    )
    return document
