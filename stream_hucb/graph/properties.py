"""The properties of the nodes of one type, each with the timestamp of its latest change.

A node's properties are packed together in one MessagePack record, so they cost little more than their text.
"""

from collections.abc import Mapping
from typing import Any

import msgspec

from stream_hucb.storage.entries import pack

type Value = bool | float | str | list[str]
# A removed property stays as None, so that an earlier change that comes late cannot bring it back.
type Record = dict[str, tuple[Value | None, int]]

# No property has this name. It holds the time up to which all that was said of the node has been erased.
_ERASED = ""
_unpack = msgspec.msgpack.Decoder(dict[str, tuple[Any, int]]).decode


def attribute_ids(value: Value | None) -> list[str]:
    """The attribute nodes that a value stands for."""
    if isinstance(value, list):
        return [text for text in value if text]
    if isinstance(value, str):
        return [value] if value else []
    if isinstance(value, bool):
        return [str(value).lower()]
    return [] if value is None else [repr(value).removesuffix(".0")]


class Properties:
    def __init__(self) -> None:
        self._records: list[bytes] = []
        # False spares a look at the records.
        self.any_erased = False

    def __len__(self) -> int:
        """No row from this one on has any property."""
        return len(self._records)

    def record(self, row: int) -> Record:
        packed = self._records[row] if row < len(self._records) else b""
        return _unpack(packed) if packed else {}

    def time(self, row: int, name: str) -> int:
        """When the property last changed, or 0."""
        return self.record(row).get(name, (None, 0))[1] if row < len(self._records) else 0

    def values(self, row: int) -> dict[str, Value]:
        return {name: value for name, (value, _) in self.record(row).items() if value is not None}

    def change(self, row: int, changes: Mapping[str, Value | None], time: int) -> Record:
        """Apply those of the changes that nothing later overrules. Returns the node's new record."""
        record = self.record(row)
        if _ERASED not in record or time > record[_ERASED][1]:
            for name, value in changes.items():
                if name not in record or time >= record[name][1]:
                    record[name] = value, time
            self._write(row, pack(record))
        return record

    def refuse_up_to(self, row: int, time: int) -> None:
        """For a node that was erased at this time, and has come back blank."""
        self._write(row, pack({_ERASED: (None, time)}))
        self.any_erased = True

    def erased_at(self, row: int) -> int:
        return self.time(row, _ERASED)

    def clear(self, row: int) -> None:
        if row < len(self._records):
            self._records[row] = b""

    def _write(self, row: int, packed: bytes) -> None:
        self._records += [b""] * (row + 1 - len(self._records))
        self._records[row] = packed

    def state(self) -> list[bytes]:
        return self._records

    def restore(self, state: list[bytes]) -> None:
        self._records = list(state)
        # That name is the first of its record, after a heading of one or three bytes.
        self.any_erased = any(pack(_ERASED) in packed[1:4] for packed in state)
