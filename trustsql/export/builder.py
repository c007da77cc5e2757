"""Assembles an ONNX graph."""

from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from trustsql.udfs.inputs import Input

ML_DOMAIN = "ai.onnx.ml"
_OPSETS = {"": 21, ML_DOMAIN: 5}
_IR_VERSION = 10


class GraphBuilder:
    """Tensors are known by name. The graph has one [rows, 1] input per raw column."""

    def __init__(self, inputs: Sequence[Input]) -> None:
        self._inputs = inputs
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._taken = {column.name for column in inputs}
        self._numbers = count()

    def _fresh(self, name: str) -> str:
        stem = name
        while name in self._taken:
            name = f"{stem}_{next(self._numbers)}"
        self._taken.add(name)
        return name

    def constant(self, values: Any, dtype: Any = np.float64) -> str:
        name = self._fresh("constant")
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add(self, operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        """Add a node, and give the name of its output."""
        name = self._fresh(operator.lower())
        self._nodes.append(helper.make_node(operator, inputs, [name], domain=domain, **attributes))
        return name

    def double(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.DOUBLE)

    def side_by_side(self, tensors: Iterable[str]) -> str:
        return self.add("Concat", *tensors, axis=1)

    def output(self, name: str, tensor: str, element_type: int, width: int) -> None:
        name = self._fresh(name)
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element_type, ["rows", width]))

    def finish(self) -> bytes:
        inputs = [
            helper.make_tensor_value_info(
                column.name,
                TensorProto.DOUBLE if column.categories is None else TensorProto.STRING,
                ["rows", 1],
            )
            for column in self._inputs
        ]
        model = helper.make_model(
            helper.make_graph(self._nodes, "trustsql", inputs, self._outputs, self._constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="trustsql",
        )
        serialised: bytes = model.SerializeToString(deterministic=True)
        return serialised
