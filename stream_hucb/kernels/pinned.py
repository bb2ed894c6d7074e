"""Hands a kernel many arrays as one pointer.

Numba unpacks every array of a NamedTuple at each call, and copies all of them into each kernel that is called
in turn. A pinned NamedTuple is laid out in memory once. Kernels read its fields by name, as they would the
NamedTuple's, and load only those that they use. They also compile in a fraction of the time.
"""

import struct
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox
from xxhash import xxh3_64_hexdigest

_WORD = ir.IntType(64)


class PinnedType(types.Type):  # type: ignore[misc]
    """Each field's type, and the word at which it starts."""

    def __init__(self, fields: Mapping[str, tuple[Any, int]]) -> None:
        self.fields = dict(fields)
        super().__init__(f"Pinned_{xxh3_64_hexdigest(repr(self.fields).encode())}")


class Pinned(int):
    """The address of the words that describe the fields. It keeps their arrays alive."""

    numba_type: PinnedType
    _words: Any
    _fields: dict[str, Any]

    def __getattr__(self, name: str) -> Any:
        try:
            return self._fields[name]
        except KeyError:
            raise AttributeError(name) from None

    def point_at(self, source: NamedTuple) -> None:
        """Describe these arrays from now on, at the same address. Their types must be the same as before."""
        self._fields, self._words[:], _ = _lay_out(source._asdict())


def pin[T: tuple[Any, ...] | Mapping[str, Any]](source: T) -> T:
    """A stand-in for `source` in kernels. Fields are C-ordered arrays, numbers, or NamedTuples of such."""
    fields, words, places = _lay_out(source if isinstance(source, Mapping) else source._asdict())  # type: ignore[attr-defined]
    memory = np.array(words, np.int64)
    pinned = Pinned(memory.ctypes.data)
    pinned._fields, pinned._words = fields, memory
    pinned.numba_type = PinnedType({name: (_type_of(fields[name]), place) for name, place in places.items()})
    return cast(T, pinned)


def _lay_out(source: Mapping[str, Any]) -> tuple[dict[str, Any], list[int], dict[str, int]]:
    fields: dict[str, Any] = {
        name: pin(value) if isinstance(value, tuple) else value for name, value in source.items()
    }
    words: list[int] = []
    places = {}
    for name, value in fields.items():
        places[name] = len(words)
        if isinstance(value, np.ndarray):
            words += [value.ctypes.data, *value.shape]
        elif isinstance(value, float):
            words += struct.unpack("q", struct.pack("d", value))
        else:
            words.append(int(value))
    return fields, words, places


def _type_of(value: Any) -> Any:
    if isinstance(value, Pinned):
        return value.numba_type
    if isinstance(value, np.ndarray):
        return types.Array(numba.from_dtype(value.dtype), value.ndim, "C")
    return types.float64 if isinstance(value, float) else types.int64


@register_model(PinnedType)
class _AsPointer(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: PinnedType) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):  # type: ignore[misc]
    key = PinnedType

    def generic_resolve(self, kind: PinnedType, name: str) -> Any:
        return kind.fields[name][0] if name in kind.fields else None


def _unbox(_: PinnedType, address: Any, call: Any) -> Any:
    return NativeValue(call.builder.bitcast(call.pyapi.long_as_voidptr(address), _WORD.as_pointer()))


def _load_field(context: Any, builder: Any, kind: PinnedType, pointer: Any, name: str) -> Any:
    field, first = kind.fields[name]

    def load(offset: int, as_type: Any) -> Any:
        address = builder.gep(pointer, [_WORD(first + offset)])
        value = builder.load(builder.bitcast(address, as_type.as_pointer()))
        # No kernel writes these words, so a loop need not read them again after each store.
        value.set_metadata("invariant.load", builder.module.add_metadata([]))
        return value

    if not isinstance(field, types.Array):
        return load(0, context.get_value_type(field))
    array, element = context.make_array(field)(context, builder), context.get_data_type(field.dtype)
    shape = [load(1 + axis, _WORD) for axis in range(field.ndim)]
    strides = [_WORD(context.get_abi_sizeof(element))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    context.populate_array(
        array,
        data=load(0, element.as_pointer()),
        shape=cgutils.pack_array(builder, shape),
        strides=cgutils.pack_array(builder, strides),
        itemsize=strides[-1],
        meminfo=None,
    )
    return array._getvalue()


unbox(PinnedType)(_unbox)
lower_getattr_generic(PinnedType)(_load_field)
