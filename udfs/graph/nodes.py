"""Small readers for ONNX nodes."""

from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper


class UnrecognisedError(Exception):
    """The graph has no tuned form. The message says why, in words for the user."""


def attributes(node: NodeProto) -> dict[str, Any]:
    """A node's attributes, with lists and tensors as arrays and bytes as text."""
    return {entry.name: _plain(helper.get_attribute_value(entry)) for entry in node.attribute}


def _plain(value: Any) -> Any:
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, list):
        if value and isinstance(value[0], bytes):
            return np.array([text.decode() for text in value], dtype=object)
        return np.array(value)
    return value
