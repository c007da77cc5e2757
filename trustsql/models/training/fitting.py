"""Fits a model, converts it to ONNX, and checks that the graph gives the same answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import sklearn
from threadpoolctl import threadpool_limits

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Target
from trustsql.errors import TrustError
from trustsql.models.conversion.convert import convert
from trustsql.models.conversion.parity import Parity, require_parity
from trustsql.models.training.calibrating import LEFT_UNCALIBRATED, calibrate
from trustsql.models.training.monotone import CONSTRAINTS
from trustsql.models.training.recipes import Recipe
from trustsql.models.training.search import Problem, search
from trustsql.models.training.splitting import Split
from trustsql.session import Session
from trustsql.sources.features.binding import bind, fetch_coded
from trustsql.sources.features.weights import fetch_weights

_PARITY_ROWS = 2_000
# Boosting a smaller table gains nothing from threads, and on a busy machine they stall each other.
_THREADS_FROM_CELLS = 1_000_000
_MOST_HOLDOUT_ROWS = 500_000  # of those that decide whether calibration is kept


@dataclass(frozen=True)
class Fitted:
    pipeline: Any
    algorithm: str
    calibration: str | None
    recipe: dict[str, Any]
    graph: bytes
    parity: Parity


def fit(
    session: Session,
    split: Split,
    features: Sequence[Feature],
    target: Target,
    algorithm: str | None,
    parameters: Mapping[str, Any] | None,
    seed: int,
    weight: str | None,
    *,
    may_calibrate: bool,
    directions: Mapping[str, int],
) -> Fitted:
    coded = fetch_coded(
        session.engine,
        split.fitted.table,
        bind([*features, target.column], split.fitted, "training"),
    )
    problem = Problem(
        inputs=[feature.input for feature in features],
        rows=np.ascontiguousarray(coded[:, :-1]),
        outcomes=coded[:, -1].astype(np.int64 if target.labels else np.float64),
        classes=len(target.labels),
        group_ids=split.group_ids,
        times=split.times,
        weights=fetch_weights(session.engine, split.fitted, weight),
    )
    try:
        with threadpool_limits(1 if coded.size < _THREADS_FROM_CELLS else None):
            fixed = {CONSTRAINTS: dict(directions)} if directions else {}
            if algorithm and parameters is not None:
                recipe = Recipe(algorithm, dict(parameters) | fixed, seed)
                tried = list[dict[str, Any]]()
            else:
                recipe, tried = search(problem, algorithm, seed, session.progress, fixed)
            pipeline, calibration = (
                problem.fit(recipe),
                LEFT_UNCALIBRATED if target.labels else None,
            )
            if target.labels and may_calibrate:
                bounds = bind([*features, target.column], split.holdout, "the holdout")
                holdout = fetch_coded(
                    session.engine, split.holdout.table, bounds, _MOST_HOLDOUT_ROWS
                )
                weights = fetch_weights(session.engine, split.holdout, weight, _MOST_HOLDOUT_ROWS)
                pipeline, calibration = calibrate(
                    session, problem, recipe, pipeline, target, holdout, weights
                )
    except (ValueError, TypeError) as error:
        raise TrustError(
            f"scikit-learn could not fit the model: {error}", code="invalid_argument"
        ) from error

    graph = convert(pipeline, problem.inputs, target.labels)
    scale = 1.0 if target.labels else float(problem.outcomes.std()) or 1.0
    parity = require_parity(
        partial(problem.outputs, pipeline), graph, features, problem.rows[:_PARITY_ROWS], scale
    )
    described = {
        "algorithm": recipe.algorithm,
        "parameters": recipe.parameters,
        "seed": recipe.seed,
        "search": tried,
        "scikit_learn": sklearn.__version__,
    }
    return Fitted(pipeline, recipe.algorithm, calibration, described, graph, parity)
