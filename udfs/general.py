"""The general form of the what-if primitive, which works for any graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnxruntime

from trustsql.udfs.inputs import Floats, Input
from trustsql.udfs.model import Model

onnxruntime.disable_telemetry_events()


def start_session(graph: bytes) -> Any:
    options = onnxruntime.SessionOptions()
    # The engine already runs one batch per core.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Some fusions fold double constants into float attributes, which moves a row across a split.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # failures are raised; printing them too adds nothing
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class GeneralModel(Model):
    """Runs the whole graph in onnxruntime. It has an input per feature; its last output counts."""

    path = "general"

    def __init__(self, graph: bytes, inputs: Sequence[Input], typical: Floats) -> None:
        super().__init__(inputs, typical)
        self._session = start_session(graph)
        self._input_names = [value.name for value in self._session.get_inputs()]
        self._output_name = self._session.get_outputs()[-1].name

    def predict(self, rows: Floats) -> Floats:
        feeds = {
            name: column.decode(np.ascontiguousarray(rows[:, [position]]))
            for position, (name, column) in enumerate(
                zip(self._input_names, self.inputs, strict=True)
            )
        }
        return np.asarray(self._session.run([self._output_name], feeds)[0], dtype=np.float64)
