"""Runs any ONNX graph in onnxruntime. This is the path for graphs that have no tuned kernel."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnxruntime

from trustsql.coded_rows import ROW_CELLS, Floats, Input
from trustsql.udfs.model import Model

if TYPE_CHECKING:
    from onnx import ModelProto

_CELLS_PER_RUN = 1 << 21  # bounds the memory of a wide graph, such as a k-NN's distances
_FEWEST_ROWS = 64


def start_session(graph: bytes) -> Any:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    # The engine already runs one batch per core.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # Some fusions fold double constants into float attributes, which moves a row across a split.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # failures are raised; printing them too adds nothing
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


class GeneralModel(Model):
    """The graph has one input for each feature, and its last output is the prediction."""

    path = "general"

    def __init__(self, graph: bytes, inputs: Sequence[Input], typical: Floats) -> None:
        super().__init__(inputs, typical)
        self._session = start_session(graph)
        self._input_names = [value.name for value in self._session.get_inputs()]
        self.output_names = [value.name for value in self._session.get_outputs()]
        cells = int(self._session.get_modelmeta().custom_metadata_map.get(ROW_CELLS, 1))
        self._step = max(_CELLS_PER_RUN // cells, _FEWEST_ROWS)

    def predict(self, rows: Floats) -> Floats:
        return self.output(self.output_names[-1], rows)

    def output(self, name: str, rows: Floats) -> Floats:
        starts = range(0, len(rows) or 1, self._step)
        return np.concatenate([self._run(name, rows[at : at + self._step]) for at in starts])

    def _run(self, output: str, rows: Floats) -> Floats:
        feeds = {
            name: column.decode(np.ascontiguousarray(rows[:, [position]]))
            for position, (name, column) in enumerate(
                zip(self._input_names, self.inputs, strict=True)
            )
        }
        return np.asarray(self._session.run([output], feeds)[0], dtype=np.float64)


class GeneralLink:
    """Any link function, run in onnxruntime."""

    def __init__(self, link: "ModelProto", widths: Sequence[int]) -> None:
        self._session = start_session(link.SerializeToString())
        self._names = [value.name for value in link.graph.input]
        self._starts = np.cumsum(widths)[:-1]

    def __call__(self, margins: Floats) -> Floats:
        """From [margin, row] to [row, output]."""
        parts = (np.ascontiguousarray(part.T) for part in np.split(margins, self._starts))
        feeds = dict(zip(self._names, parts, strict=True))
        return np.asarray(self._session.run(None, feeds)[0], dtype=np.float64)
