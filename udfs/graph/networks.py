"""Recognises a network with one hidden layer of ReLU units."""

from typing import NamedTuple

import numpy as np

from trustsql.coded_rows import Floats
from trustsql.udfs.graph.nodes import is_float_cast, reads
from trustsql.udfs.graph.protos import ModelProto, to_array
from trustsql.udfs.graph.stages import Stages, link_from
from trustsql.udfs.graph.trees import Trees


class HiddenLayer(NamedTuple):
    bias: Floats
    weights: Floats  # [unit, output]
    link: ModelProto  # from the product with those weights to the answer


def read_hidden_layer(stages: Stages) -> HiddenLayer | None:
    """The layer, if the graph's one core is weights, followed by a bias, Relu and more weights."""
    core, graph = stages.cores[0], stages.link.graph
    if len(stages.cores) > 1 or isinstance(core.body, Trees):
        return None
    constants = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    nodes = list(graph.node)
    start = int(bool(nodes) and is_float_cast(nodes[0]))
    layer, rest = nodes[start : start + 3], nodes[start + 3 :]
    if [node.op_type for node in layer] != ["Add", "Relu", "MatMul"]:
        return None
    bias, weights = (constants.get(node.input[1]) for node in layer[::2])
    within = {core.output, *(node.output[0] for node in nodes[: start + 2])}
    is_chain = all(layer[at].input[0] == layer[at - 1].output[0] for at in (1, 2))
    is_closed = not any(within.intersection(reads(node)) for node in rest)
    if bias is None or weights is None or weights.ndim != 2 or not (is_chain and is_closed):
        return None
    margins = layer[-1].output[0]
    if start:  # the rest expects float32, so the cast moves there
        cast = type(nodes[0])()
        cast.CopyFrom(nodes[0])
        cast.output[0], margins = margins, core.output
        rest = [cast, *rest]
    link = link_from(stages.link, rest, graph.initializer, [margins])
    return HiddenLayer(np.ravel(bias).astype(np.float64), weights, link)
