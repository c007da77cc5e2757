"""Assembles an ONNX graph."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import count
from operator import add, mul, sub, truediv
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from trustsql.coded_rows import ROW_CELLS, Input
from trustsql.udfs.graph.nodes import ancestors, reads

ML_DOMAIN = "ai.onnx.ml"
OPSETS = {"": 21, ML_DOMAIN: 5}
_IR_VERSION = 10
LARGEST_GRAPH = 2 * 10**9  # bytes; ONNX's format ends a little above this
MOST_FLAG_CELLS = 10**8  # a kernel works out each flag for each of its column's categories
_ARITHMETIC = {"Add": add, "Sub": sub, "Mul": mul, "Div": truediv}


class UnsupportedError(Exception):
    """A step has no exact conversion. The message ends a sentence that names the step."""

    step = ""


class Flag(NamedTuple):
    """One column of a wide one-hot encoding: `on` where `which` is its level, else `off`."""

    which: str
    level: int
    levels: int
    off: float = 0.0
    on: float = 1.0


class BoosterCall(NamedTuple):
    """The arguments that a model's final booster, or a regression with an offset, predicts with."""

    missing: float | None = None
    iterations: int | None = None
    offset: str | None = None  # a tensor, which takes the place of the starting margin


class GraphBuilder:
    """Builds a graph with one [rows, 1] input per raw column. Tensors are passed by name."""

    def __init__(
        self,
        inputs: Sequence[Input],
        opsets: Mapping[str, int] = OPSETS,
        *,
        sums_in_float32: bool = False,
    ) -> None:
        self._opsets = opsets
        self.has_current_opsets = opsets[""] >= OPSETS[""]
        self.sums_in_float32 = sums_in_float32  # where the original does, as XGBoost does
        self.booster_call = BoosterCall()
        self.warnings: list[str] = []  # for the user, if this graph is the one that is stored
        self.ties: list[str] = []  # true for a row whose nearest neighbours are not unique
        self.flags: dict[str, Flag] = {}  # tensors that get their nodes only if a node reads them
        self._flag_cells = self._size = 0
        self._inputs = inputs
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._taken = {column.name for column in inputs}
        self._numbers = count()
        self._widest = 0

    def fresh_name(self, name: str) -> str:
        stem = name
        while name in self._taken:
            name = f"{stem}_{next(self._numbers)}"
        self._taken.add(name)
        return name

    def reserve(self, size: int) -> None:
        """Count bytes that the graph will hold, before the slow work of writing them."""
        self._size += size
        if self._size > LARGEST_GRAPH:
            raise UnsupportedError(
                f"would make the graph larger than {LARGEST_GRAPH / 1e9:g} GB, the most that a"
                " model may be (fit fewer or shallower trees, or keep fewer rows in the model)"
            )

    def constant(self, values: Any, dtype: Any = np.float64) -> str:
        name, array = self.fresh_name("constant"), np.asarray(values, dtype)
        self.reserve(array.nbytes)
        self._constants.append(numpy_helper.from_array(array, name))
        return name

    def add(self, operator: str, *inputs: str, domain: str = "", **attributes: Any) -> str:
        """Add a node, and give the name of its output."""
        return self.add_several(operator, inputs, 1, domain=domain, **attributes)[0]

    def add_several(
        self, operator: str, inputs: Sequence[str], outputs: int, **attributes: Any
    ) -> list[str]:
        for name in inputs:
            if name in self.flags:
                self._build_flag(name)
        names = [self.fresh_name(operator.lower()) for _ in range(outputs)]
        self._nodes.append(helper.make_node(operator, inputs, names, **attributes))
        return names

    def by(self, operator: str, tensor: str, operand: Any) -> str:
        """Apply an operator whose second input is a constant."""
        if (flag := self.flags.get(tensor)) and operator in _ARITHMETIC:
            off, on = (_ARITHMETIC[operator](each, float(operand)) for each in (flag.off, flag.on))
            return self.flag(flag._replace(off=off, on=on))
        return self.add(operator, tensor, self.constant(operand))

    def flag(self, flag: Flag) -> str:
        self.flags[name := self.fresh_name("flag")] = flag
        return name

    def _build_flag(self, name: str) -> None:
        flag = self.flags.pop(name)
        self._flag_cells += flag.levels
        if self._flag_cells > MOST_FLAG_CELLS:
            raise UnsupportedError(
                f"reads more than {MOST_FLAG_CELLS // flag.levels:,} columns of a one-hot encoding"
                f" with {flag.levels:,} levels (the encoder's `max_categories` makes fewer)"
            )
        is_on = self.by("Equal", flag.which, flag.level)
        choice = [is_on, self.constant(flag.on), self.constant(flag.off)]
        self._nodes.append(helper.make_node("Where", choice, [name]))

    def double(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.DOUBLE)

    def whole(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.INT64)

    def single(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=TensorProto.FLOAT)

    def rounded(self, tensor: str) -> str:
        """Round to the nearest float32, and give the result as a double."""
        return self.double(self.single(tensor))

    def side_by_side(self, tensors: Iterable[str]) -> str:
        return self.add("Concat", *tensors, axis=1)

    def pick(self, matrix: str, *columns: int) -> str:
        return self.add("Gather", matrix, self.constant(columns, np.int64), axis=1)

    def row_sums(self, matrix: str) -> str:
        return self.add("ReduceSum", matrix, self.constant([1], np.int64))

    def times(self, matrix: str, weights: Any) -> str:
        self.needs_cells(np.shape(weights)[1])
        return self.by("MatMul", matrix, weights)

    def needs_cells(self, cells: int) -> None:
        """Record that a step makes this many values for each row, which limits the batch size."""
        self._widest = max(self._widest, cells)

    def repeat(self, most: int, start: str, step: Callable[[str], tuple[str, str]]) -> str:
        """A loop over a matrix. `step` gives whether to go on, and the next matrix."""
        outer, self._nodes = self._nodes, []
        turn, going, state = (self.fresh_name(name) for name in ("turn", "going", "state"))
        again, following = step(state)
        declare = helper.make_tensor_value_info
        body = helper.make_graph(
            self._nodes,
            self.fresh_name("body"),
            [
                declare(turn, TensorProto.INT64, []),
                declare(going, TensorProto.BOOL, []),
                declare(state, TensorProto.DOUBLE, None),
            ],
            [declare(again, TensorProto.BOOL, []), declare(following, TensorProto.DOUBLE, None)],
        )
        self._nodes = outer
        limits = self.constant(most, np.int64), self.constant(True, bool)
        return self.add("Loop", *limits, start, body=body)

    def include(self, other: GraphProto, feeds: Mapping[str, str]) -> None:
        """Add another graph's nodes, with these tensors as its inputs. No names may clash."""
        self._nodes += [helper.make_node("Identity", [own], [name]) for name, own in feeds.items()]
        self._nodes += other.node
        self._constants += other.initializer
        self.needs_cells(max((max(each.dims, default=0) for each in other.initializer), default=0))

    def output(self, name: str, tensor: str, element_type: int, width: int) -> None:
        name = self.fresh_name(name)
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element_type, ["rows", width]))

    def finish(self) -> bytes:
        """Serialise the graph, without the nodes that no output needs."""
        inputs = [
            helper.make_tensor_value_info(
                column.name,
                TensorProto.DOUBLE if column.categories is None else TensorProto.STRING,
                ["rows", 1],
            )
            for column in self._inputs
        ]
        nodes = ancestors(self._nodes, [output.name for output in self._outputs])
        used = {name for node in nodes for name in reads(node)}
        constants = [each for each in self._constants if each.name in used]
        model = helper.make_model(
            helper.make_graph(nodes, "trustsql", inputs, self._outputs, constants),
            opset_imports=[helper.make_opsetid(*opset) for opset in self._opsets.items()],
            ir_version=_IR_VERSION,
            producer_name="trustsql",
        )
        helper.set_model_props(model, {ROW_CELLS: str(self._widest + len(nodes))})
        serialised: bytes = model.SerializeToString(deterministic=True)
        return serialised


class DryRun(GraphBuilder):
    """Builds nothing. Converting with it shows how a model uses each raw column."""

    def constant(self, values: Any, dtype: Any = np.float64) -> str:
        return ""

    def add_several(
        self, operator: str, inputs: Sequence[str], outputs: int, **attributes: Any
    ) -> list[str]:
        return ["unbuilt"] * outputs

    def flag(self, flag: Flag) -> str:
        return ""

    def include(self, other: GraphProto, feeds: Mapping[str, str]) -> None:
        pass
