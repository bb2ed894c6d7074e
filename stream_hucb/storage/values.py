"""Plain values and arrays as a stream of bytes, a little at a time, so that size sets no limit.

A value opens with its kind (1 byte) and a length (8, big-endian). What follows depends on the kind:

    PLAIN   that many bytes of MessagePack
    BYTES   that many bytes
    ARRAY   that many bytes of MessagePack with its dtype and shape, then its contents
    LIST    its elements, then END. A RUN among them is a MessagePack list that stands for its elements.
    DICT    pairs of a PLAIN map with some keys and a LIST of their values, then END
"""

import io
import struct
from collections.abc import Callable, Iterable, Iterator
from itertools import batched
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_hucb.kernels.store import adoptable
from stream_hucb.storage.blocks import BLOCK_BYTES, BlockReader
from stream_hucb.storage.entries import pack

_HEAD = struct.Struct(">BQ")
_PLAIN, _BYTES, _ARRAY, _LIST, _RUN, _DICT, _END = range(7)
_SCALARS = frozenset({str, int, float, bool, type(None)})
_RUN_LENGTH = 4096

Pieces = Iterator[bytes | memoryview]


class LazyList:
    """Stands in a state for a list whose elements are made as they are written. It is read as a list."""

    def __init__(self, elements: Callable[[], Iterator[Any]]) -> None:
        self._elements = elements

    def __iter__(self) -> Iterator[Any]:
        return self._elements()


def pieces_of(value: Any) -> Pieces:
    if isinstance(value, np.ndarray):
        yield from _array_pieces(value)
    elif isinstance(value, bytes | bytearray):
        yield _HEAD.pack(_BYTES, len(value))
        yield memoryview(value)
    elif isinstance(value, list | tuple):
        yield from _list_pieces(batched(value, _RUN_LENGTH, strict=False))
    elif isinstance(value, LazyList):
        yield from _list_pieces(batched(value, 1, strict=False))
    elif isinstance(value, dict):
        yield _HEAD.pack(_DICT, 0)
        for keys in batched(value, _RUN_LENGTH, strict=False):
            yield _packed(_PLAIN, dict.fromkeys(keys))
            yield from pieces_of([value[key] for key in keys])
        yield _HEAD.pack(_END, 0)
    else:
        yield _packed(_PLAIN, value)


def _packed(kind: int, value: Any) -> bytes:
    packed = pack(value)
    return _HEAD.pack(kind, len(packed)) + packed


def _list_pieces(batches: Iterable[tuple[Any, ...]]) -> Pieces:
    yield _HEAD.pack(_LIST, 0)
    for batch in batches:
        if _SCALARS.issuperset(map(type, batch)):
            yield _packed(_RUN, batch)
        else:
            for element in batch:
                yield from pieces_of(element)
    yield _HEAD.pack(_END, 0)


def _array_pieces(array: NDArray[Any]) -> Pieces:
    if array.dtype.hasobject or array.dtype.names:
        raise TypeError(f"a snapshot holds plain values and numeric arrays, not arrays of {array.dtype}")
    yield _packed(_ARRAY, [array.dtype.str, array.shape])
    # An array that is not contiguous is copied, so it goes a few rows at a time.
    rows = np.atleast_1d(array)
    step = max(BLOCK_BYTES // max(rows[:1].nbytes, 1), 1)
    for start in range(0, len(rows), step):
        yield _bytes_of(np.ascontiguousarray(rows[start : start + step])).data


def _bytes_of(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)


def read_value(stream: BlockReader) -> Any:
    return _value(stream, *_HEAD.unpack(_read(stream, _HEAD.size)))


def _value(stream: BlockReader, kind: int, length: int) -> Any:
    if kind == _LIST:
        elements: list[Any] = []
        for kind, length in _heads(stream):
            element = _value(stream, kind, length)
            elements += element if kind == _RUN else [element]
        return elements
    if kind == _DICT:
        pairs: dict[Any, Any] = {}
        for head in _heads(stream):
            pairs.update(zip(_value(stream, *head), read_value(stream), strict=True))
        return pairs
    data = _read(stream, length)
    if kind == _BYTES:
        return data
    value = msgspec.msgpack.decode(data)
    if kind != _ARRAY:
        return value
    array = adoptable(tuple(value[1]), value[0])
    unfilled = _bytes_of(array).data
    while unfilled:
        piece = stream.take(len(unfilled))
        unfilled[: len(piece)] = piece
        unfilled = unfilled[len(piece) :]
    return array


def _heads(stream: BlockReader) -> Iterator[tuple[int, int]]:
    while (head := _HEAD.unpack(_read(stream, _HEAD.size)))[0] != _END:
        yield head


def _read(stream: BlockReader, count: int) -> bytes:
    data = io.BytesIO()  # gives up its bytes without a copy
    while data.tell() < count:
        data.write(stream.take(count - data.tell()))
    return data.getvalue()
