"""The link function: the part of a graph that turns margins (raw scores) into the prediction."""

from collections.abc import Sequence

import numpy as np

from trustsql.coded_rows import Array, Floats
from trustsql.udfs.compiling import compiled
from trustsql.udfs.general import GeneralLink
from trustsql.udfs.graph.nodes import attributes, is_float_cast
from trustsql.udfs.graph.protos import ModelProto, NodeProto, to_array
from trustsql.udfs.kernels.curve import CurveStep
from trustsql.udfs.kernels.formula import Formula, Operation

__all__ = ["ChainLink", "GeneralLink", "read_link"]

_CURVE = ["Sub", "Max", "Min", "MatMul"]


class ChainLink:
    """A monotone function of one margin: a prediction, or the second of two classes.

    It keeps the order of margins unless it is flat in places, as isotonic calibration is.
    """

    def __init__(self, steps: Sequence[Formula | CurveStep], *, has_classes: bool) -> None:
        self.keeps_order = all(step.keeps_order for step in steps)
        self._steps = steps
        self._has_classes = has_classes

    def contrast(self, margins: Floats) -> tuple[Floats, Floats]:
        """From margins as [slot, row]: the last slot's outputs, and those minus each other's."""
        for step in self._steps:
            margins = step(margins)
        outputs, effects = _subtract_from_last(margins, self._has_classes)
        return outputs.T, effects

    def __call__(self, margins: Floats) -> Floats:
        return self.contrast(np.ascontiguousarray(margins))[0]


@compiled
def _subtract_from_last(values: Floats, has_classes: bool) -> tuple[Floats, Floats]:
    last, slots = values[-1], len(values) - 1
    outputs, effects = np.empty((1 + has_classes, len(last))), np.empty((1, slots, len(last)))
    for row in range(len(last)):
        outputs[0, row] = 1 - last[row]
    for row in range(len(last)):
        outputs[len(outputs) - 1, row] = last[row]
    for slot in range(slots):
        for row in range(len(last)):
            effects[0, slot, row] = last[row] - values[slot, row]
    return outputs, effects


def read_link(link: ModelProto, widths: Sequence[int]) -> GeneralLink | ChainLink:
    return (sum(widths) == 1 and _chain(link)) or GeneralLink(link, widths)


def _chain(link: ModelProto) -> ChainLink | None:
    """Read the link from its output back, as one chain of steps."""
    constants = {tensor.name: to_array(tensor) for tensor in link.graph.initializer}
    producers = {node.output[0]: node for node in link.graph.node}
    chain: list[NodeProto] = []
    tensor, has_classes = link.graph.output[0].name, False
    while tensor in producers:
        node = producers[tensor]
        variable = [name for name in node.input if name not in constants]
        if not chain and not has_classes and _is_both_classes(node, producers, constants):
            has_classes = True
        elif len(variable) != 1:
            return None
        elif not _changes_nothing(node, constants, is_last=not (chain or has_classes)):
            chain.insert(0, node)
        tensor = variable[-1]
    steps = _steps(chain, constants)
    if steps is None:
        return None
    is_normalised = any(node.op_type == "Normalizer" for node in link.graph.node)
    return None if is_normalised and not has_classes else ChainLink(steps, has_classes=has_classes)


def _changes_nothing(node: NodeProto, constants: dict[str, Array], *, is_last: bool) -> bool:
    """Whether the node can be skipped, as can a cast to float32 or normalising two classes."""
    if node.op_type in {"Mul", "Div"}:
        return np.array_equal(np.ravel(constants.get(node.input[1], 0)), [1])
    if node.op_type == "Normalizer":
        return is_last and attributes(node).get("norm") == "L1"
    return node.op_type in {"Identity", "Reshape"} or is_float_cast(node)


def _steps(chain: list[NodeProto], constants: dict[str, Array]) -> list[Formula | CurveStep] | None:
    steps: list[Formula | CurveStep] = []
    while chain:
        if curve := _curve(chain[: len(_CURVE)], constants):
            steps.append(curve)
            chain = chain[len(_CURVE) :]
            continue
        operations: list[tuple[Operation, float]] = []
        while chain and not _curve(chain[: len(_CURVE)], constants):
            if not (own := _operations(chain.pop(0), constants)):
                return None
            operations += own
        steps.append(Formula(operations))
    return steps


def _operations(node: NodeProto, constants: dict[str, Array]) -> list[tuple[Operation, float]]:
    """The node as operations, if it is strictly monotone in its one non-constant input."""
    operands = [constants.get(name) for name in node.input]
    if any(each is not None and each.size != 1 for each in operands):
        return []
    match node.op_type, [None if each is None else float(each.item()) for each in operands]:
        case "Add", [None, float(operand)] | [float(operand), None]:
            return [(Operation.ADD, operand)]
        case "Mul", [None, float(operand)] | [float(operand), None]:
            return [(Operation.MULTIPLY, operand)]
        case "Sub", [None, float(operand)]:
            return [(Operation.ADD, -operand)]
        case "Sub", [float(operand), None]:
            return [(Operation.MULTIPLY, -1.0), (Operation.ADD, operand)]
        case "Div", [None, float(operand)]:
            return [(Operation.DIVIDE, operand)]
        case "Exp", _:
            return [(Operation.EXP, 0.0)]
        case "Sigmoid", _:
            return [(Operation.SIGMOID, 0.0)]
    return []


def _curve(nodes: Sequence[NodeProto], constants: dict[str, Array]) -> CurveStep | None:
    """The nodes as a piecewise linear calibration curve, if they are one that never decreases."""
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
    node: NodeProto, producers: dict[str, NodeProto], constants: dict[str, Array]
) -> bool:
    """Whether the node concatenates 1 - p and p."""
    first = (
        producers.get(node.input[0]) if node.op_type == "Concat" and len(node.input) == 2 else None
    )
    return (
        first is not None
        and first.op_type == "Sub"
        and first.input[1] == node.input[1]
        and np.array_equal(np.ravel(constants.get(first.input[0], 0)), [1])
    )
