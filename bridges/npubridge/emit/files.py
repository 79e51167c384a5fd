"""Attaching the constants to an ONNX model, in memory or on their way to a file."""

from __future__ import annotations

from pathlib import Path

import onnx

from npubridge.emit.model import DEFAULT_OPSET, Skeleton, skeleton
from npubridge.errors import UnsupportedError
from npubridge.ir import Graph, Value, shapes
from npubridge.ir.descriptor import raw_bytes
from npubridge.progress import track

MAX_INLINE_BYTES = 2**31 - 2**20  # protobuf reads no message over 2 GiB
MIN_EXTERNAL_BYTES = 1024  # shape inference must be able to read the small constants
PAGE_BYTES = 4096  # aligned external data can be mapped


def to_onnx(graph: Graph, opset: int = DEFAULT_OPSET) -> onnx.ModelProto:
    """The model in memory, with a copy of its weights."""
    built = skeleton(graph, opset)
    for name, value in built.constants.items():
        tensor = built.model.graph.initializer.add()
        tensor.CopyFrom(_header(name, value))
        tensor.raw_data = raw_bytes(value.array).tobytes()
    return built.model


def save(graph: Graph, file: Path, opset: int = DEFAULT_OPSET) -> list[Path]:
    """Write the model, one constant at a time. Returns the external data files beside it: one past 2 GiB."""
    built = skeleton(graph, opset)
    size = built.model.ByteSize() + sum(value.descriptor.nbytes + 256 for value in built.constants.values())
    side_files = [_move_out(built, file)] if size > MAX_INLINE_BYTES else []
    _write_inline(built, file)
    return side_files


def check_file(file: Path) -> None:
    try:
        onnx.checker.check_model(file)
    except onnx.checker.ValidationError as error:
        raise UnsupportedError(f"ONNX's checker refuses the converted model: {error}") from error


def _header(name: str, value: Value) -> onnx.TensorProto:
    return onnx.TensorProto(name=name, dims=shapes.static(value.shape), data_type=value.dtype.to("onnx"))


def _field(number: int, length: int) -> bytes:
    """The start of a protobuf field of `length` bytes."""
    start = bytearray([number << 3 | 2])
    while length > 0x7F:
        start.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes(start) + bytes([length])


def _write_inline(built: Skeleton, file: Path) -> None:
    """Protobuf would copy all weights twice to serialise them, so their framing is written here."""
    structure = built.model.graph.SerializeToString()
    built.model.ClearField("graph")
    pieces = []
    for name, value in built.constants.items():
        size = value.descriptor.nbytes
        head = _header(name, value).SerializeToString() + _field(onnx.TensorProto.RAW_DATA_FIELD_NUMBER, size)
        pieces.append((_field(onnx.GraphProto.INITIALIZER_FIELD_NUMBER, len(head) + size) + head, value))
    length = len(structure) + sum(len(head) + value.descriptor.nbytes for head, value in pieces)
    with file.open("wb") as stream:
        stream.write(built.model.SerializeToString() + _field(onnx.ModelProto.GRAPH_FIELD_NUMBER, length))
        stream.write(structure)
        for head, value in track(pieces, "writing weights"):
            stream.write(head)
            stream.write(raw_bytes(value.array))


def _move_out(built: Skeleton, file: Path) -> Path:
    """Put the large constants in a file named after its contents, so that it never overwrites another model's."""
    import hashlib

    large = {name: value for name, value in built.constants.items() if value.descriptor.nbytes >= MIN_EXTERNAL_BYTES}
    digest, offsets = hashlib.sha256(), {}
    unnamed = file.with_name(f"{file.name}.data")
    with unnamed.open("wb") as stream:
        for name, value in track(large.items(), "writing weights"):
            stream.write(bytes(-stream.tell() % PAGE_BYTES))
            offsets[name] = stream.tell()
            data = raw_bytes(value.array)
            digest.update(data)
            stream.write(data)
    data_file = unnamed.replace(file.with_name(f"{file.name}.{digest.hexdigest()[:16]}.data"))
    for name, value in large.items():
        tensor = _header(name, built.constants.pop(name))
        tensor.data_location = onnx.TensorProto.EXTERNAL
        for key, entry in ("location", data_file.name), ("offset", offsets[name]), ("length", value.descriptor.nbytes):
            tensor.external_data.add(key=key, value=str(entry))
        built.model.graph.initializer.append(tensor)
    return data_file
