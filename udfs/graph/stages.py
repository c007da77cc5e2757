"""Splits a graph into column-wise preprocessing, its cores (trees or weights), and the link."""

from collections.abc import Sequence
from dataclasses import dataclass

import onnx
from onnx import ModelProto, NodeProto, TensorProto, helper, numpy_helper

from trustsql.udfs.graph.columns import Column, Value, follow, raw_column
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.graph.trees import Trees, read_trees
from trustsql.udfs.inputs import Floats, Input


@dataclass(frozen=True)
class Core:
    """The first step that mixes features: trees, or a matrix of weights, over encoded columns."""

    columns: list[Column]
    body: Trees | Floats
    output: str

    @property
    def width(self) -> int:
        return self.body.width if isinstance(self.body, Trees) else self.body.shape[1]


@dataclass(frozen=True)
class Stages:
    cores: list[Core]
    link: ModelProto  # from the cores' margins to the answer


def split_stages(graph: bytes, inputs: Sequence[Input]) -> Stages:
    model = onnx.load_model_from_string(graph)
    known: dict[str, Value] = {
        tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer
    }
    for feature, (value, column) in enumerate(zip(model.graph.input, inputs, strict=True)):
        known[value.name] = raw_column(feature, column)
    cores, link_nodes = [], []
    for node in _ancestors(model.graph.node, model.graph.output[-1].name):
        arguments = [known[name] for name in node.input if name in known]
        if not any(isinstance(argument, list) for argument in arguments):
            link_nodes.append(node)
        elif len(arguments) < len(node.input):
            raise UnrecognisedError(f"its {node.op_type} step reads features beside model output")
        elif (columns := follow(node, arguments)) is not None:
            known[node.output[0]] = columns
        else:
            cores.append(_core(node, arguments))
    if not cores:
        raise UnrecognisedError("it has neither trees nor weights")
    return Stages(cores, _link(model, link_nodes, cores))


def _core(node: NodeProto, arguments: Sequence[Value]) -> Core:
    match node.op_type, arguments:
        case "TreeEnsemble", [list() as columns]:
            return Core(columns, read_trees(node), node.output[0])
        case "MatMul", [list() as columns, weights] if not isinstance(weights, list):
            if weights.ndim == 2 and weights.dtype == float:
                return Core(columns, weights, node.output[0])
    raise UnrecognisedError(f"its {node.op_type} step is not column-wise, trees or linear")


def _ancestors(nodes: Sequence[NodeProto], output: str) -> list[NodeProto]:
    needed, kept = {output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    return kept[::-1]


def _link(model: ModelProto, nodes: Sequence[NodeProto], cores: Sequence[Core]) -> ModelProto:
    used = {name for node in nodes for name in node.input}
    graph = helper.make_graph(
        nodes,
        "link",
        [helper.make_tensor_value_info(core.output, TensorProto.DOUBLE, None) for core in cores],
        [model.graph.output[-1]],
        [tensor for tensor in model.graph.initializer if tensor.name in used],
    )
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
