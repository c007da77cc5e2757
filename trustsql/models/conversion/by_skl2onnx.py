"""Converts with skl2onnx the scikit-learn steps that have no converter here.

Its graphs can be wrong without an error, so they stand only if they pass the parity gate.
"""

import warnings
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto, compose, helper
from sklearn.base import is_classifier, is_regressor

from trustsql.models.conversion.builder import ML_DOMAIN, OPSETS, GraphBuilder, UnsupportedError
from trustsql.models.conversion.fields import EstimatorOutput, Field, matrix, split
from trustsql.models.conversion.linear import require_one_target
from trustsql.udfs.general import start_session

_INPUT = "rows"


def is_known_to_skl2onnx(step: Any) -> bool:
    if not type(step).__module__.startswith("sklearn."):
        return False
    import skl2onnx  # slow to import

    return type(step).__name__ in skl2onnx.supported_converters(from_sklearn=True)


def add_foreign_estimator(graph: GraphBuilder, model: Any, columns: list[Field]) -> EstimatorOutput:
    if is_regressor(model):
        output, width = _include(graph, model, columns, None)
        require_one_target(width)
        return EstimatorOutput(output)
    if not is_classifier(model):
        raise UnsupportedError("is neither a classifier nor a regressor")
    if not hasattr(model, "predict_proba"):
        raise UnsupportedError("gives no probabilities")
    output, width = _include(graph, model, columns, {"zipmap": False})
    return EstimatorOutput(graph.pick(output, 1) if width == 2 else output)


def add_foreign_transformer(graph: GraphBuilder, step: Any, columns: list[Field]) -> list[Field]:
    return split(graph, *_include(graph, step, columns, None))


def _include(
    graph: GraphBuilder, step: Any, columns: list[Field], options: dict[str, Any] | None
) -> tuple[str, int]:
    """Add the step's nodes. Gives its last output as a matrix of doubles, and that one's width."""
    try:
        model = _converted(step, len(columns), options)
        session = start_session(model.SerializeToString())
        sample = session.run(None, {_INPUT: np.ones((2, len(columns)))})[-1]
        width = sample.reshape(2, -1).shape[1]
    except Exception as error:  # skl2onnx and onnxruntime each have errors of their own
        cause = str(error).strip().partition("\n")[0][:200]
        raise UnsupportedError(f"has no conversion that runs (skl2onnx: {cause})") from error
    prefix = graph.fresh_name("skl2onnx") + "/"
    own = compose.add_prefix_graph(model.graph, prefix)
    graph.include(own, {prefix + _INPUT: matrix(graph, columns)})
    graph.needs_cells(max((int(np.prod(each.dims)) for each in own.initializer), default=0))
    output = own.output[-1].name
    if sample.shape != (2, width):
        output = graph.add("Reshape", output, graph.constant([-1, width], np.int64))
    return graph.double(output), width


def _converted(step: Any, width: int, options: dict[str, Any] | None) -> ModelProto:
    """The step on doubles, declared with the operator sets of the graph that it will join."""
    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import DoubleTensorType

    with warnings.catch_warnings(action="ignore"):
        model: ModelProto = convert_sklearn(
            step,
            name="step",  # the default is random, and one model must always give one graph
            initial_types=[(_INPUT, DoubleTensorType([None, width]))],
            target_opset={"": OPSETS[""], ML_DOMAIN: 3},
            options=options,
        )
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*opset) for opset in OPSETS.items())
    del model.graph.value_info[:]
    if model.graph.output[-1].type.tensor_type.elem_type != TensorProto.DOUBLE:
        raise TypeError("it does not compute in double precision")
    return model
