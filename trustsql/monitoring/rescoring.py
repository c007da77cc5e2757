"""Checks that a predictor's scored rows have that predictor's answers, by scoring a few again.

A version's number does not identify it: each model and each catalog counts from 1.
"""

import numpy as np

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.metrics.external_scores import bind_scores, gives_label
from trustsql.models.prediction import load_model
from trustsql.sources.features.binding import bind, fetch_coded
from trustsql.sources.relation import Relation

_ROWS = 200
_TOLERANCE = 0.01  # in probability or in standard deviations, which allows for rounded scores


def rescoring_warnings(engine: Engine, version: Version, rows: Relation) -> list[str]:
    scores, target = bind_scores(version, rows), version.target
    if version.predictor is None or not scores:
        return []
    with engine.gathered(rows.table, _ROWS) as sample:
        coded = fetch_coded(
            engine, sample, [*bind(version.features, rows, version), *scores], _ROWS
        )
    if not len(coded):
        return []
    outputs = load_model(version, tuned=False).predict(np.ascontiguousarray(coded[:, :-1]))
    own = outputs.max(axis=1) if gives_label(version) else outputs[:, target.positive or 0]
    scale = 1 if target.labels else np.std(version.predictor.check.outputs)
    gaps = np.abs(own - coded[:, -1])
    wrong = gaps[gaps > _TOLERANCE * scale + version.predictor.check.tolerance]
    if not len(wrong):
        return []
    return [
        f"{version} gives another '{scores[0].column}' for {len(wrong)} of the {len(coded)} rows"
        f" that were scored again, by up to {wrong.max():.3g}. The rows are recorded as they are."
        " Check that this version scored them, and from these feature values."
    ]
