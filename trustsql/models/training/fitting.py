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
from trustsql.models.conversion.boosting import THREADS_FROM_CELLS, load_lightgbm
from trustsql.models.conversion.convert import convert
from trustsql.models.conversion.parity import Parity, require_parity
from trustsql.models.training.calibrating import LEFT_UNCALIBRATED, calibrate
from trustsql.models.training.cross_validation import CrossValidation, Trial
from trustsql.models.training.monotone import CONSTRAINTS
from trustsql.models.training.problem import Problem
from trustsql.models.training.recipes import LIGHTGBM, Recipe
from trustsql.models.training.search import search
from trustsql.models.training.splitting import Split
from trustsql.session import Progress, Session
from trustsql.sources.features.binding import bind, fetch_coded
from trustsql.sources.features.weights import fetch_weights

_PARITY_ROWS = 2_000
_MOST_HOLDOUT_ROWS = 50_000  # of those that decide whether calibration is kept
_NO_LIGHTGBM = (
    "LightGBM could not be loaded, so scikit-learn did the boosting, which is slower. It needs"
    " OpenMP: the package libgomp1 on Debian, or libomp in Homebrew."
)


@dataclass(frozen=True)
class Fitted:
    pipeline: Any
    algorithm: str
    calibration: str | None
    recipe: dict[str, Any]
    graph: bytes
    parity: Parity
    notes: list[str]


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
    fixed = {CONSTRAINTS: dict(directions)} if directions else {}
    calibration = LEFT_UNCALIBRATED if target.labels else None
    try:
        with (
            threadpool_limits(1 if coded.size < THREADS_FROM_CELLS else None),
            CrossValidation(problem, seed) as validation,
        ):
            if algorithm and parameters is not None:
                best = Trial(Recipe(algorithm, dict(parameters) | fixed, seed))
                tried = list[dict[str, Any]]()
            else:
                best, tried = search(validation, algorithm, seed, session.progress, fixed)
            recipe = validation.final_recipe(best)
            pipeline = _fit_all_rows(problem, recipe, session.progress)
            if target.labels and may_calibrate:
                # Not beside the final fit: LightGBM has one number of threads for the process.
                missing = validation.start_missing(best)
                with session.progress("Calibrating", len(missing)) as advance:
                    for outcome in missing:
                        best.results.append(outcome())
                        advance(1)
                bounds = bind([*features, target.column], split.holdout, "the holdout")
                holdout = fetch_coded(
                    session.engine, split.holdout.table, bounds, _MOST_HOLDOUT_ROWS
                )
                weights = fetch_weights(session.engine, split.holdout, weight, _MOST_HOLDOUT_ROWS)
                pipeline, calibration = calibrate(
                    session.engine, problem, best.out_of_fold(), pipeline, target, holdout, weights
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
    if recipe.library == LIGHTGBM:
        described[LIGHTGBM] = load_lightgbm().__version__
    notes = [_NO_LIGHTGBM] if recipe.prefers_lightgbm and not load_lightgbm() else []
    return Fitted(pipeline, recipe.algorithm, calibration, described, graph, parity, notes)


def _fit_all_rows(problem: Problem, recipe: Recipe, progress: Progress) -> Any:
    if recipe.library != LIGHTGBM:
        with progress("Fitting", 1):
            return problem.fit(recipe)
    with progress("Fitting", recipe.parameters.get("max_iter", 100)) as advance:
        return problem.fit(recipe, advance=advance)
