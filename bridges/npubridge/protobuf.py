"""Protobuf classes from a compact schema, without generated code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory


def message_classes(messages: Mapping[str, str], syntax: Literal["proto2", "proto3"]) -> dict[str, Any]:
    """A class for each message. Its fields are spelled `name:type=number`, with `*` before a repeated type."""
    field_proto = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax=syntax)
    for message_name, fields in messages.items():
        message = file.message_type.add(name=message_name)
        for text in fields.split():
            name, kind, number = text.replace("=", ":").split(":")
            field = message.field.add(name=name, number=int(number))
            field.label = field_proto.LABEL_REPEATED if kind.startswith("*") else field_proto.LABEL_OPTIONAL
            kind = kind.lstrip("*")
            if kind in messages:
                field.type, field.type_name = field_proto.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field_proto, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()  # our own, so that it cannot clash with an imported Paddle or ONNX
    pool.AddSerializedFile(file.SerializeToString())
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in messages}
