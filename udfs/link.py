"""The rest of a graph, from its cores' margins to the answer."""

from collections.abc import Callable, Sequence

import numpy as np
from onnx import ModelProto, NodeProto, numpy_helper

from trustsql.udfs.general import start_session
from trustsql.udfs.graph.elementwise import ELEMENTWISE
from trustsql.udfs.graph.nodes import attributes, is_float_cast
from trustsql.udfs.inputs import Array, Floats
from trustsql.udfs.kernels.curve import CurveStep
from trustsql.udfs.kernels.sigmoid import sigmoid

Step = Callable[[Floats], Floats]

# With constants as their other inputs, these rise or fall strictly.
_ORDER_KEEPING = {"Add", "Sub", "Mul", "Div", "Exp", "Sigmoid"}
_CURVE = ["Sub", "Max", "Min", "MatMul"]


class GeneralLink:
    """Runs in onnxruntime."""

    def __init__(self, link: ModelProto, widths: Sequence[int]) -> None:
        self._session = start_session(link.SerializeToString())
        self._names = [value.name for value in link.graph.input]
        self._starts = np.cumsum(widths)[:-1]

    def __call__(self, margins: Floats) -> Floats:
        """From [margin, row] to [row, output]."""
        parts = (np.ascontiguousarray(part.T) for part in np.split(margins, self._starts))
        feeds = dict(zip(self._names, parts, strict=True))
        return np.asarray(self._session.run(None, feeds)[0], dtype=np.float64)


class ChainLink:
    """A monotone function of one margin: a prediction, or the second of two classes.

    It keeps the order of margins unless it is level in places, as isotonic calibration is.
    """

    def __init__(self, steps: Sequence[Step], *, has_classes: bool) -> None:
        self.keeps_order = all(getattr(step, "keeps_order", True) for step in steps)
        self._steps = steps
        self._has_classes = has_classes

    def last_output(self, margins: Floats) -> Floats:
        with np.errstate(over="ignore"):
            for step in self._steps:
                margins = step(margins)
        return margins

    def outputs(self, last: Floats) -> Floats:
        return np.array([1 - last, last] if self._has_classes else [last]).T

    def __call__(self, margins: Floats) -> Floats:
        return self.outputs(self.last_output(margins[0]))


def read_link(link: ModelProto, widths: Sequence[int]) -> GeneralLink | ChainLink:
    return (sum(widths) == 1 and _chain(link)) or GeneralLink(link, widths)


def _chain(link: ModelProto) -> ChainLink | None:
    """Read the link from its output back, as one chain of steps."""
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in link.graph.initializer}
    makers = {node.output[0]: node for node in link.graph.node}
    chain: list[NodeProto] = []
    tensor, has_classes = link.graph.output[0].name, False
    while tensor in makers:
        node = makers[tensor]
        moving = [name for name in node.input if name not in constants]
        if not chain and not has_classes and _is_both_classes(node, makers, constants):
            has_classes = True
        elif len(moving) != 1:
            return None
        elif not _changes_nothing(node, constants, is_last=not (chain or has_classes)):
            chain.insert(0, node)
        tensor = moving[-1]
    steps = []
    while chain:
        curve = _curve(chain[: len(_CURVE)], constants)
        step = curve or _elementwise(chain[0], constants)
        if step is None:
            return None
        steps.append(step)
        chain = chain[len(_CURVE) if curve else 1 :]
    is_normalised = any(node.op_type == "Normalizer" for node in link.graph.node)
    return None if is_normalised and not has_classes else ChainLink(steps, has_classes=has_classes)


def _changes_nothing(node: NodeProto, constants: dict[str, Array], *, is_last: bool) -> bool:
    """Rounding to float32 counts as nothing, and so does scaling two classes to add up to 1."""
    if node.op_type in {"Mul", "Div"}:
        return np.array_equal(np.ravel(constants.get(node.input[1], 0)), [1])
    if node.op_type == "Normalizer":
        return is_last and attributes(node).get("norm") == "L1"
    return node.op_type in {"Identity", "Reshape"} or is_float_cast(node)


def _elementwise(node: NodeProto, constants: dict[str, Array]) -> Step | None:
    operands = [constants.get(name) for name in node.input]
    is_scalar = all(each is None or each.size == 1 for each in operands)
    if (
        node.op_type not in _ORDER_KEEPING
        or not is_scalar
        or (node.op_type == "Div" and operands[1] is None)
    ):
        return None
    operation = sigmoid if node.op_type == "Sigmoid" else ELEMENTWISE[node.op_type]
    return lambda values: operation(*(values if each is None else each.item() for each in operands))


def _curve(nodes: Sequence[NodeProto], constants: dict[str, Array]) -> Step | None:
    """A calibration curve that never falls."""
    if [node.op_type for node in nodes] != _CURVE or any(
        node.input[-1] not in constants for node in nodes
    ):
        return None
    starts, least, widths, slopes = (constants[node.input[-1]].ravel() for node in nodes)
    is_joined = len(starts) == len(widths) == len(slopes) and np.allclose(
        np.diff(starts), widths[:-1], 1e-12, 0
    )
    if not is_joined or least.any() or (slopes < 0).any():
        return None
    return CurveStep(starts, widths, slopes)


def _is_both_classes(
    node: NodeProto, makers: dict[str, NodeProto], constants: dict[str, Array]
) -> bool:
    """Whether the node sets 1 - p beside p."""
    first = makers.get(node.input[0]) if node.op_type == "Concat" and len(node.input) == 2 else None
    return (
        first is not None
        and first.op_type == "Sub"
        and first.input[1] == node.input[1]
        and np.array_equal(np.ravel(constants.get(first.input[0], 0)), [1])
    )
