"""A stream of bytes stored as compressed blocks, each of which is checked before it is used.

    length of the frame (4, big-endian) | Zstandard frame of at most 1 MiB | checksum (16)

The checksum is XXH3-128 of the file's header and of every length and frame so far, so blocks cannot change
places. An empty block ends the stream.
"""

from compression import zstd
from typing import BinaryIO

from xxhash import xxh3_128

from stream_hucb.errors import UserError

BLOCK_BYTES = 1 << 20
_LENGTH_BYTES, _CHECKSUM_BYTES = 4, 16
DAMAGED = "the snapshot is damaged or cut short: its checksum does not match"


class SnapshotError(UserError):
    """The bytes are not a whole snapshot that this release can read."""


def read_up_to(file: BinaryIO, count: int) -> bytes:
    """Fewer bytes only at the end of the file, though a pipe may give them in pieces."""
    data = b""
    while len(data) < count and (more := file.read(count - len(data))):
        data += more
    return data


class BlockWriter:
    def __init__(self, file: BinaryIO, header: bytes) -> None:
        self._file, self._checksum, self._waiting = file, xxh3_128(header), bytearray()
        self._send(header)

    def write(self, data: bytes | memoryview) -> None:
        rest = memoryview(data)
        while len(rest) >= (room := BLOCK_BYTES - len(self._waiting)):
            self._waiting += rest[:room]
            self.end_block()
            rest = rest[room:]
        self._waiting += rest

    def end_block(self) -> None:
        if self._waiting:
            self._send_frame(zstd.compress(self._waiting, 1))
            self._waiting.clear()

    def end(self) -> None:
        self.end_block()
        self._send_frame(b"")

    def _send_frame(self, frame: bytes) -> None:
        block = len(frame).to_bytes(_LENGTH_BYTES) + frame
        self._checksum.update(block)
        self._send(block + self._checksum.digest())

    def _send(self, data: bytes) -> None:
        while data:  # an unbuffered pipe may take only some
            data = data[self._file.write(data) :]


class BlockReader:
    def __init__(self, file: BinaryIO, header: bytes) -> None:
        self._file, self._checksum, self._rest = file, xxh3_128(header), memoryview(b"")

    def has_more(self) -> bool:
        """False, once, at the empty block that ends the stream."""
        if self._rest:
            return True
        length = read_up_to(self._file, _LENGTH_BYTES)
        frame = read_up_to(self._file, min(int.from_bytes(length), 2 * BLOCK_BYTES))
        self._checksum.update(length + frame)
        if read_up_to(self._file, _CHECKSUM_BYTES) != self._checksum.digest():
            raise SnapshotError(DAMAGED)
        if frame:
            self._rest = memoryview(zstd.decompress(frame))
        elif self._file.read(1):
            raise SnapshotError("the snapshot is damaged: other bytes follow its end")
        return bool(frame)

    def take(self, most: int) -> memoryview:
        """The next bytes, as far as the end of their block."""
        if not self.has_more():
            raise SnapshotError(DAMAGED)
        piece, self._rest = self._rest[:most], self._rest[most:]
        return piece
