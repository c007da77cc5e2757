"""Checks that a trained model's graph predicts as the model does, on every path that runs it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Check, Predictor, hash_of
from trustsql.coded_rows import Floats
from trustsql.errors import TrustError
from trustsql.models.conversion.probes import probe_rows, probe_values
from trustsql.udfs.general import GeneralModel
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.loading import without_numba
from trustsql.udfs.model import Model
from trustsql.udfs.tuned import TunedModel

PARITY_BOUND = 1e-5
_CHECK_ROWS = 24


@dataclass(frozen=True)
class Parity:
    parity_error: float
    path: str
    path_reason: str | None
    check: Check

    def predictor(self, graph: bytes) -> Predictor:
        return Predictor(
            graph_hash=hash_of(graph),
            read_graph=lambda: graph,
            parity_error=self.parity_error,
            path=self.path,
            path_reason=self.path_reason,
            check=self.check,
        )


def require_parity(
    original: Callable[[Floats], Floats],
    graph: bytes,
    features: Sequence[Feature],
    sample: Floats,
    scale: float,
) -> Parity:
    """Compare on the sample and on probes. Errors are in units of `scale`."""
    inputs, typical = (
        [each.input for each in features],
        np.array([each.typical for each in features]),
    )
    forms: list[Model] = [GeneralModel(graph, inputs, typical)]
    path_reason = None
    try:
        forms += without_numba(graph, inputs, typical), TunedModel(graph, inputs, typical)
    except UnrecognisedError as reason:
        path_reason = str(reason)

    values = probe_values(graph, inputs)
    rows = probe_rows(sample, values)
    expected = original(rows)
    errors = (
        np.max([np.abs(form.predict(rows) - expected).max(axis=1) for form in forms], axis=0)
        / scale
    )
    if not errors.max() <= PARITY_BOUND:
        row = {
            each.name: each.text_of(value)
            for each, value in zip(features, rows[errors.argmax()], strict=True)
        }
        raise TrustError(
            f"The ONNX graph differs from the model by {errors.max():.3g}, above the bound of"
            f" {PARITY_BOUND}, for the row {row}. Nothing was stored. Try another `algorithm`.",
            code="parity_failed",
        )
    check_rows = synthetic_rows(features, values)
    check = check_of(check_rows, original(check_rows), PARITY_BOUND * scale)
    return Parity(float(errors.max()), forms[-1].path, path_reason, check)


def synthetic_rows(features: Sequence[Feature], values: Sequence[Floats]) -> Floats:
    """Rows that hold nobody's data: each column is drawn separately from probes and bin edges."""
    random = np.random.default_rng(0)
    pools = [
        np.r_[own, each.typical, [edge for edge, _ in each.edges]]
        for each, own in zip(features, values, strict=True)
    ]
    return np.column_stack(
        [
            random.choice(pool[each.takes(pool)], _CHECK_ROWS)
            for each, pool in zip(features, pools, strict=True)
        ]
    )


def check_of(rows: Floats, outputs: Floats, tolerance: float) -> Check:
    listed = [[None if np.isnan(value) else value for value in row] for row in rows.tolist()]
    return Check(listed, outputs.tolist(), tolerance)
