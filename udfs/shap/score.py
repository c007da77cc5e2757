"""Finds a model's *score*: the last tensor in its graph that is linear in its margins.

For a boosted classifier, for example, that is the log-odds. SHAP values are exact only there.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.general import GeneralLink
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.graph.protos import ModelProto, NodeProto, TensorProto, doubles, make_node
from trustsql.udfs.graph.stages import Core, Stages, split_stages
from trustsql.udfs.graph.trees import Trees
from trustsql.udfs.model import Model
from trustsql.udfs.plain import PlainModel
from trustsql.udfs.shap.model import Units

_ADDING = {"Add", "Concat", "Mean", "Sub", "Sum"}
# These are linear if only their first input varies.
_RESHAPING = {"Cast", "Flatten", "Gather", "Identity", "Reshape", "Slice", "Squeeze", "Unsqueeze"}
_SCALING = {"Div", "Gemm", "MatMul", "Neg", "ReduceMean", "ReduceSum"}
_PROBES = 512
_CLOSE = 1e-5
_FAR = 2.0**30  # a step so large that rounding next to a large intercept does not matter


@dataclass(frozen=True)
class Score:
    """It has one column for each output; of two classes, for the second alone."""

    model: Model  # whose outputs are the score
    units: Units
    cores: Sequence[Core]
    weights: Floats  # [margin, column]
    offset: Floats  # [column]


def find_score(graph: bytes, model: Model) -> Score:
    """Raises `UnrecognisedError` if the answer does not follow from one such sum."""
    stages = split_stages(graph, model.inputs)
    widths = [core.width for core in stages.cores]
    random = np.random.default_rng(0)
    probes = random.normal(size=(sum(widths), _PROBES)) * np.geomspace(1e-2, 1e2, _PROBES)
    outputs = GeneralLink(stages.link, widths)(probes)
    for tensor, rest in list(_linear_tensors(stages))[::-1]:
        to_tensor = GeneralLink(_ending_at(stages.link, tensor), widths)
        found = to_tensor(probes)
        if found.ndim == 2 and (read := _units_and_projection(found, outputs, rest, stages.cores)):
            units, projection = read
            corners = to_tensor(np.eye(sum(widths), sum(widths) + 1) * _FAR) @ projection
            weights = (corners[:-1] - corners[-1]) / _FAR
            link = partial(_affine, corners[-1], weights)
            scoring = model.with_link(link) or PlainModel(
                stages.cores, link, model.inputs, model.typical
            )
            return Score(scoring, units, stages.cores, weights, corners[-1])
    raise UnrecognisedError("its answer does not follow from one sum of trees or weights")


def _affine(offset: Floats, weights: Floats, margins: Floats) -> Floats:
    return np.asarray(offset + np.einsum("mr,mc->rc", margins, weights))


def _linear_tensors(stages: Stages) -> Iterator[tuple[str, list[NodeProto]]]:
    """Each tensor that is linear in the margins and alone sets the output, and the later nodes."""
    nodes = list(stages.link.graph.node)
    last_use = {name: at for at, node in enumerate(nodes) for name in node.input}
    last_use[stages.link.graph.output[0].name] = len(nodes)
    live = {core.output for core in stages.cores}
    for at in range(len(nodes) + 1):
        if len(live) == 1:
            yield next(iter(live)), nodes[at:]
        if at == len(nodes) or not _is_linear(nodes[at], live):
            return
        if live.intersection(nodes[at].input):
            live = {name for name in (*live, *nodes[at].output) if last_use.get(name, -1) > at}


def _is_linear(node: NodeProto, sums: set[str]) -> bool:
    variable = [at for at, name in enumerate(node.input) if name in sums]
    if not variable or node.op_type in _ADDING:
        return True
    if node.op_type == "Cast" and node.attribute[-1].i not in {
        TensorProto.FLOAT,
        TensorProto.DOUBLE,
    }:
        return False
    if node.op_type == "Mul":
        return len(variable) == 1
    return variable == [0] and node.op_type in _RESHAPING | _SCALING


def _ending_at(model: ModelProto, tensor: str) -> ModelProto:
    shorter = ModelProto()
    shorter.CopyFrom(model)
    graph = shorter.graph
    made = [at for at, node in enumerate(graph.node) if tensor in node.output]
    del graph.node[made[0] + 1 if made else 0 :]
    del graph.output[:]
    graph.node.append(make_node("Cast", [tensor], "_trust_score", to=TensorProto.DOUBLE))
    graph.output.append(doubles("_trust_score"))
    return shorter


def _units_and_projection(
    found: Floats, outputs: Floats, rest: Sequence[NodeProto], cores: Sequence[Core]
) -> tuple[Units, Floats] | None:
    """The units of a tensor, and the matrix that makes it the score. None if it is no score."""
    width, classes = found.shape[1], outputs.shape[1]
    if width == classes:
        whole = np.eye(width)
        if _are_equal(found, outputs):
            units = Units.PREDICTION if classes == 1 else Units.PROBABILITY
            return units, whole[:, 1:] if classes == 2 else whole
        if classes == 1:
            is_log = _are_equal(np.exp(found.clip(max=50)), outputs.clip(max=np.exp(50)))
            return (Units.LOG_PREDICTION, whole) if is_log else None
        if _are_equal(_softmax(found), outputs):
            return Units.LOG_ODDS, np.array([[-1.0], [1.0]]) if classes == 2 else whole
        if classes > 2 and _is_one_column_per_class(found, outputs, rest):
            return _uncalibrated(rest, cores, "Softmax"), whole
    elif (width, classes) == (1, 2):
        steps = np.diff(outputs[found[:, 0].argsort(), 1])
        sign = np.sign(steps.sum())
        if sign and (sign * steps >= -_CLOSE).all():
            is_logistic = _are_equal(_softmax(found * [0, sign]), outputs)
            units = Units.LOG_ODDS if is_logistic else _uncalibrated(rest, cores, "Sigmoid")
            return units, np.array([[sign]])
    return None


def _is_one_column_per_class(found: Floats, outputs: Floats, rest: Sequence[NodeProto]) -> bool:
    """Whether each column raises its own class, and only a calibration curve's weights follow."""
    producers = {node.output[0]: node.op_type for node in rest}
    products = [node for node in rest if node.op_type in {"MatMul", "Gemm"}]
    if any(producers.get(node.input[0]) != "Min" for node in products):
        return False
    lifts = (outputs - outputs.mean(axis=0)).T @ np.sign(found - np.median(found, axis=0))
    return np.array_equal(lifts.argmax(axis=1), np.arange(len(lifts)))


def _uncalibrated(rest: Sequence[NodeProto], cores: Sequence[Core], logistic: str) -> Units:
    if rest[0].op_type == logistic:
        return Units.UNCALIBRATED_LOG_ODDS
    are_votes = all(isinstance(c.body, Trees) and c.body.leaf_value.min() >= 0 for c in cores)
    return Units.UNCALIBRATED_PROBABILITY if are_votes else Units.RAW_SCORE


def _softmax(scores: Floats) -> Floats:
    raised = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(raised / raised.sum(axis=1, keepdims=True))


def _are_equal(one: Floats, other: Floats) -> bool:
    return np.allclose(one, other, _CLOSE, _CLOSE)
