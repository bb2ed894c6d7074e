"""A slot's evidence in a byte a column, to travel with its decision and wait for its window to close.

A byte is the square root of the value's share of its bound, which keeps small values apart. A row ends with
the stamp of the columns that it was taken with.
"""

import numpy as np

from stream_hucb.kernels.jit import Flags, Singles, entry_point, inlined
from stream_hucb.policies.fused.workspace import Workspace

STAMP_BYTES = 2
_LEVELS = np.float32(127)


@entry_point
def take_note(
    work: Workspace, bounds: Singles, columns: int, stamp: int, place: int, notes: Flags, row: int
) -> None:
    note = notes[row * (columns + STAMP_BYTES) :]
    for column in range(columns):
        value = work.table[place, column]
        level = np.int32(np.sqrt(abs(value) / bounds[column]) * _LEVELS + np.float32(0.5))
        note[column] = 128 + (level if value > 0 else -level)
    note[columns], note[columns + 1] = stamp >> 8, stamp & 255


@inlined
def read_note(notes: bytes, row: int, bounds: Singles, columns: int, evidence: Singles) -> None:
    first = row * (columns + STAMP_BYTES)
    for column in range(columns):
        root = (np.float32(notes[np.uint32(first + column)]) - np.float32(128)) / _LEVELS
        evidence[column] = root * abs(root) * bounds[column]
