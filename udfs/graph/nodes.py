"""Small readers for ONNX nodes."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from trustsql.udfs.graph.protos import NodeProto, TensorProto, attribute_value, to_array


class UnrecognisedError(Exception):
    """No tuned kernel can run the graph. The message says why, in words for the user."""


def reads(node: NodeProto) -> list[str]:
    """The tensors that a node reads, including those that its subgraphs read."""
    inner = [each for entry in node.attribute if entry.HasField("g") for each in entry.g.node]
    return [*node.input, *(name for each in inner for name in reads(each))]


def ancestors(nodes: Sequence[NodeProto], outputs: Iterable[str]) -> list[NodeProto]:
    """The nodes that these tensors depend on, in order."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(reads(node))
            kept.append(node)
    return kept[::-1]


def is_float_cast(node: NodeProto) -> bool:
    floats = {TensorProto.FLOAT, TensorProto.DOUBLE}
    return node.op_type == "Cast" and attributes(node)["to"] in floats


def attributes(node: NodeProto) -> dict[str, Any]:
    """A node's attributes, with lists and tensors as arrays and bytes as text."""
    return {entry.name: _plain(attribute_value(entry)) for entry in node.attribute}


def _plain(value: Any) -> Any:
    if isinstance(value, TensorProto):
        return to_array(value)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, list):
        if value and isinstance(value[0], bytes):
            return np.array([text.decode() for text in value], dtype=object)
        return np.array(value)
    return value
