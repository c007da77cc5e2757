"""ONNX's messages, and the few helpers that reading a graph needs.

`import onnx` takes 0.4 s, nearly all for number types that no stored graph has. So unless it is
loaded already, only its generated module of messages is, and anything unusual is left to it.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from trustsql.coded_rows import Array

__all__ = ["ModelProto", "NodeProto", "TensorProto"]


def _messages() -> Any:
    package = None if "onnx" in sys.modules else find_spec("onnx")
    file = Path(package.origin).with_name("onnx_ml_pb2.py") if package and package.origin else None
    spec = file and file.exists() and spec_from_file_location("onnx.onnx_ml_pb2", file)
    # Protobuf's usual implementation gives the same classes when the package is imported later.
    is_usual = import_module("google.protobuf.internal.api_implementation").Type() == "upb"
    if not (spec and spec.loader and is_usual):
        return import_module("onnx")
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


if TYPE_CHECKING:
    from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, ValueInfoProto
else:
    _found = _messages()
    AttributeProto, ModelProto, NodeProto = (
        _found.AttributeProto,
        _found.ModelProto,
        _found.NodeProto,
    )
    TensorProto, ValueInfoProto = _found.TensorProto, _found.ValueInfoProto

_DTYPES: dict[int, np.dtype[Any]] = {
    TensorProto.BOOL: np.dtype("?"),
    TensorProto.UINT8: np.dtype("u1"),
    TensorProto.INT32: np.dtype("<i4"),
    TensorProto.INT64: np.dtype("<i8"),
    TensorProto.FLOAT: np.dtype("<f4"),
    TensorProto.DOUBLE: np.dtype("<f8"),
}


def dtype_of(element_type: int) -> Any:
    if element_type in _DTYPES:
        return _DTYPES[element_type]
    return import_module("onnx.helper").tensor_dtype_to_np_dtype(element_type)


def to_array(tensor: TensorProto) -> Array:
    shape = tuple(tensor.dims)
    if tensor.data_type in _DTYPES and tensor.HasField("raw_data"):
        return np.frombuffer(tensor.raw_data, _DTYPES[tensor.data_type]).reshape(shape)
    if tensor.data_type == TensorProto.STRING:
        return np.array([text.decode() for text in tensor.string_data], object).reshape(shape)
    return np.asarray(import_module("onnx.numpy_helper").to_array(tensor))


def from_array(values: Array, name: str) -> TensorProto:
    for element_type, dtype in _DTYPES.items():
        if values.dtype == dtype:
            raw = values.tobytes()
            return TensorProto(name=name, dims=values.shape, data_type=element_type, raw_data=raw)
    tensor: TensorProto = import_module("onnx.numpy_helper").from_array(values, name)
    return tensor


def attribute_value(attribute: AttributeProto) -> Any:
    match attribute.type:
        case AttributeProto.FLOAT:
            return attribute.f
        case AttributeProto.INT:
            return attribute.i
        case AttributeProto.STRING:
            return attribute.s
        case AttributeProto.TENSOR:
            return attribute.t
        case AttributeProto.FLOATS:
            return list(attribute.floats)
        case AttributeProto.INTS:
            return list(attribute.ints)
        case AttributeProto.STRINGS:
            return list(attribute.strings)
    return import_module("onnx.helper").get_attribute_value(attribute)


def make_node(operator: str, inputs: Sequence[str], output: str, **integers: int) -> NodeProto:
    attributes = [
        AttributeProto(name=name, i=value, type=AttributeProto.INT)
        for name, value in integers.items()
    ]
    return NodeProto(op_type=operator, input=inputs, output=[output], attribute=attributes)


def doubles(name: str) -> ValueInfoProto:
    """A graph's input or output, of any shape."""
    value = ValueInfoProto(name=name)
    value.type.tensor_type.elem_type = TensorProto.DOUBLE
    return value
