"""Splits a graph into three stages: column-wise preprocessing, cores, and the link function.

A core is a step that mixes features: a tree ensemble or a matrix of weights. Its outputs are the
margins, or raw scores. The link function turns the margins into the prediction.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trustsql.coded_rows import Input
from trustsql.udfs.graph.columns import Column, Value, lookup, raw_column
from trustsql.udfs.graph.cores import Core, read_core
from trustsql.udfs.graph.nodes import UnrecognisedError, ancestors, attributes, reads
from trustsql.udfs.graph.preprocessing import trace_columns
from trustsql.udfs.graph.protos import (
    ModelProto,
    NodeProto,
    TensorProto,
    doubles,
    from_array,
    to_array,
)
from trustsql.udfs.graph.trees import is_bin_number

__all__ = ["Core", "Stages", "link_from", "split_stages"]

_MOST_MARGINS = 1_024
_SLOW_LOOKUPS = {"CategoryMapper", "LabelEncoder"}
_MODELS = ("TreeEnsemble", "SVM")


@dataclass(frozen=True)
class Stages:
    cores: list[Core]
    link: ModelProto  # from the cores' margins to the answer


def split_stages(graph: bytes, inputs: Sequence[Input]) -> Stages:
    model = ModelProto.FromString(graph)
    constants = list(model.graph.initializer)
    known: dict[str, Value] = {tensor.name: to_array(tensor) for tensor in constants}
    for feature, (value, column) in enumerate(zip(model.graph.input, inputs, strict=True)):
        known[value.name] = raw_column(feature, column)
    nodes = ancestors(model.graph.node, [model.graph.output[-1].name])
    if any(node.op_type == "TopK" for node in nodes):
        raise UnrecognisedError(
            "it looks for nearest neighbours, and has neither trees nor weights"
        )
    needed = {name for node in nodes for name in reads(node)}
    cores, link_nodes = [], []
    for node in nodes:
        arguments = [known[name] for name in reads(node) if name in known]
        if node.op_type == "Constant" and (value := attributes(node).get("value")) is not None:
            known[node.output[0]] = value
            constants.append(from_array(value, node.output[0]))
        elif not any(isinstance(argument, list) for argument in arguments):
            if node.op_type.startswith(_MODELS) and not is_bin_number(node):
                raise UnrecognisedError(f"its {node.op_type} step reads a mix of features")
            link_nodes.append(node)
        elif len(arguments) != len(node.input):
            raise UnrecognisedError(f"its {node.op_type} step reads features beside model output")
        elif (columns := trace_columns(node, arguments)) is not None:
            is_slow = node.op_type in _SLOW_LOOKUPS
            known[node.output[0]] = (
                [_as_table(each, inputs) for each in columns] if is_slow else columns
            )
        elif needed.intersection(node.output[:-1]):
            raise UnrecognisedError(f"it reads the labels of its {node.op_type} step")
        else:
            core, tail = read_core(node, arguments)
            cores.append(core)
            link_nodes += tail.nodes
            constants += tail.constants
    if not cores:
        raise UnrecognisedError("it has neither trees nor weights")
    if (margins := sum(core.width for core in cores)) > _MOST_MARGINS:
        raise UnrecognisedError(f"its first step that mixes features has {margins:,} outputs")
    return Stages(cores, link_from(model, link_nodes, constants, [core.output for core in cores]))


def _as_table(column: Column, inputs: Sequence[Input]) -> Column:
    """Replace a category's encoder with a table of its value for every code."""
    source = inputs[column.feature]
    if source.categories is None:
        return column
    return lookup(column.feature, column.encode(np.arange(source.missing_code + 1.0)))


def link_from(
    model: ModelProto,
    nodes: Sequence[NodeProto],
    constants: Sequence[TensorProto],
    margins: Sequence[str],
) -> ModelProto:
    """A graph of these nodes, from the tensors `margins` to the model's last output."""
    used = {name for node in nodes for name in reads(node)}
    link = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    link.graph.name = "link"
    link.graph.node.extend(nodes)
    link.graph.input.extend(map(doubles, margins))
    link.graph.output.append(model.graph.output[-1])
    link.graph.initializer.extend(tensor for tensor in constants if tensor.name in used)
    return link
