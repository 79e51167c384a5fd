"""Saves tiny Paddle-Lite `.nb` models. Ops, feeds and weights are given as to `legacy_model.save_model`."""

import struct

import flatbuffers
import numpy as np

from npubridge.ir.dtypes import DType
from support.legacy_model import ARRAY, AttrType, Typed, lay_out, typed

# Each attribute type's flatbuffer slot and element type, in AttrType's order.
_SLOTS = (2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 15)
_CODES = {"INT": "i", "FLOAT": "f", "BOOLEAN": "?", "BLOCK": "i", "LONG": "q", "FLOAT64": "d"}
_NAIVE_TYPES = {20: 8, 21: 9, 7: 10, 9: 12, 10: 13, 13: 16}  # where Lite's in-memory numbers differ from Paddle's


def save_nb(folder, ops, feeds, fetches, weights=None, *, meta=2):
    """Writes `model.nb` of meta version 0, 1 or 2, or for "pair" `__model__.nb` and `param.nb`; returns `folder`."""
    weights = weights or {}
    blocks = lay_out(ops, feeds, fetches, weights)
    folder.mkdir(parents=True, exist_ok=True)
    if meta in (0, "pair"):
        program, params = _naive_program(blocks), _list(_naive_param(*item) for item in weights.items())
    else:
        program, params = _flat({0: [_flat_block(*block) for block in blocks]}), _flat_params(weights, meta)
    if meta == "pair":
        (folder / "__model__.nb").write_bytes(program)
        (folder / "param.nb").write_bytes(params)
    else:
        (folder / "model.nb").write_bytes(struct.pack("<H16sQ", meta, b"v2.12", len(program)) + program + params)
    return folder


def _attributes(op):
    """Lite saves a block's number as a plain int."""
    attrs = ((name, typed(value)) for name, value in op.attrs.items())
    return [(name, Typed(AttrType.INT, attr.value) if attr.code == AttrType.BLOCK else attr) for name, attr in attrs]


def _code(dtype):
    return DType(np.dtype(dtype).name).to("paddle")


def _flat(table):
    builder = flatbuffers.Builder()
    builder.Finish(_build(builder, table))
    return bytes(builder.Output())


def _build(builder, value):
    """A table is a dict by slot; a list holds tables or strings; numpy arrays and scalars are stored as they are."""
    if isinstance(value, str):
        return builder.CreateString(value)
    if isinstance(value, np.ndarray):
        return builder.CreateNumpyVector(value)
    if isinstance(value, list):
        offsets = [_build(builder, item) for item in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    children = {slot: _build(builder, item) for slot, item in value.items() if not isinstance(item, np.generic)}
    builder.StartObject(max(value) + 1)
    for slot, item in value.items():
        if slot in children:
            builder.PrependUOffsetTRelativeSlot(slot, children[slot], 0)
        else:
            getattr(builder, f"Prepend{item.dtype.name.capitalize()}Slot")(slot, item.item(), 0)
    return builder.EndObject()


def _flat_block(parent, variables, ops):
    return {1: np.int32(parent), 2: [_flat_var(var) for var in variables], 3: [_flat_op(op) for op in ops]}


def _flat_var(var):
    tensor = {0: {0: np.int32(_code(var.dtype)), 1: np.array(var.shape, np.int64)}}
    return {
        0: var.name,
        1: {0: np.int32(var.kind), 3 if var.kind == ARRAY else 2: tensor},
        2: np.bool_(var.persistable),
    }


def _flat_op(op):
    inputs, outputs = ([{0: key, 1: names} for key, names in group.items()] for group in (op.inputs, op.outputs))
    attrs = []
    for name, (kind, value) in _attributes(op):
        if code := _CODES.get(kind.name.removesuffix("S")):
            value = np.array(value, code)[()]
        attrs.append({0: name, 1: np.int32(kind), 14 if kind == AttrType.FLOAT64 else _SLOTS[kind]: value})
    return {0: op.type, 1: inputs, 2: outputs, 3: attrs}


def _flat_params(weights, meta):
    params = [
        {1: name, 3: {2: np.array(w.shape, np.int64), 3: np.int32(_code(w.dtype)), 4: np.frombuffer(w.tobytes(), "B")}}
        for name, w in weights.items()
    ]
    if meta == 1:
        return _flat({0: params})
    records = (struct.pack("<II", len(data) + 4, 4) + data for data in map(_flat, params))
    return struct.pack("<HHHHI", 0, 0, 6, len(params), 0) + b"".join(records)


def _list(items):
    items = list(items)
    return struct.pack("<Q", len(items)) + b"".join(items)


def _sized(data):
    data = data.encode() if isinstance(data, str) else data
    return struct.pack("<Q", len(data)) + data


def _int(value):
    return struct.pack("<i", value)


def _naive_tensor(dtype="bool", shape=()):
    return _int(_NAIVE_TYPES.get(_code(dtype), _code(dtype))) + _list(struct.pack("<q", size) for size in shape)


def _naive_program(blocks):
    return _list(
        _int(index) + _int(parent) + _list(map(_naive_var, variables)) + _list(map(_naive_op, ops)) + _int(-1)
        for index, (parent, variables, ops) in enumerate(blocks)
    ) + bytes(8)


def _naive_var(var):
    tensor = _naive_tensor(var.dtype, var.shape) + _int(0)
    var_type = _int(_NAIVE_TYPES[var.kind]) + _naive_tensor() + tensor + tensor + _list([]) + _list([])
    return _sized(var.name) + var_type + bytes([var.persistable])


def _naive_op(op):
    inputs, outputs = (
        _list(_sized(key) + _list(map(_sized, names)) for key, names in group.items())
        for group in (op.inputs, op.outputs)
    )
    return _sized(op.type) + inputs + outputs + _list(_naive_attr(*attr) for attr in _attributes(op)) + b"\0"


def _naive_attr(name, attr):
    """Every attribute carries a value of every type."""
    data = _sized(name) + _int(attr.code)
    for kind in list(AttrType)[: AttrType.LONGS + 1]:
        code = _CODES.get(kind.name.removesuffix("S"))
        encode = struct.Struct(f"<{code}").pack if code else _sized
        if kind.name.endswith("S"):
            data += _list(map(encode, attr.value if kind == attr.code else []))
        else:
            data += encode(attr.value if kind == attr.code else 0 if code else "")
    return data


def _naive_param(name, array):
    return (
        _sized(name)
        + bytes(12)
        + _list([])
        + bytes(4)
        + _naive_tensor(array.dtype, array.shape)
        + _sized(array.tobytes())
    )
