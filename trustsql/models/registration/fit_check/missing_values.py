"""Finds a value that XGBoost took as missing during fitting, such as -999 or a sparse zero."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import expit, softmax
from scipy.stats import entropy, rankdata

from trustsql.catalog.feature import number_text
from trustsql.coded_rows import Floats
from trustsql.errors import TrustError
from trustsql.models.conversion.xgboost_trees import starting_margin
from trustsql.models.registration.boosters import (
    LOGIT_OBJECTIVES,
    BoosterOptions,
    InnerBooster,
)
from trustsql.models.registration.fit_check.evidence import (
    OTHERWISE,
    is_clearly_lower,
)
from trustsql.models.registration.original import ModelInput
from trustsql.models.registration.python_models import PythonModel

_MOST_MARKERS = 12
_USUAL_MARKER = re.compile(r"0|-1|-?9+8?")
_MOST_BOOSTERS, _TREES_COMPARED = 5, 30
_CLEAR_MISFIT = 50.0  # in units of a chi-squared statistic


def require_same_missing(
    model: PythonModel, given: ModelInput, actual: Floats, outputs: Floats
) -> None:
    """Refuse the model if a value read as missing better explains its trees, or the target."""
    readings = list(_other_readings(model, given))
    if not readings:
        return
    leaves = [_Leaves(each) for each in model.boosters if each.is_xgboost][:_MOST_BOOSTERS]
    misfit = sum(each.misfit(model, given) for each in leaves)
    losses, better = _rescaled_losses(actual, outputs), []
    for options in readings:
        reading = model.with_options(options)
        try:
            other_losses = _rescaled_losses(actual, reading.outputs(given))
        except (TypeError, ValueError):  # a step takes no sparse matrix, so it was not given one
            continue
        other_misfit = sum(each.misfit(reading, given) for each in leaves)
        is_exact = other_misfit < 1e-3 and misfit > 0.1
        fills_leaves = is_exact or other_misfit < min(misfit / 2, misfit - _CLEAR_MISFIT)
        if fills_leaves or (is_clearly_lower(other_losses, losses) and other_misfit <= misfit):
            better.append((other_misfit, other_losses.mean(), options))
    if not better:
        return
    options = min(better, key=lambda each: each[:2])[2]
    marker = number_text(options.missing or 0)
    remedy = f"If it was fitted that way, pass `missing={marker}`."
    if not options.missing:
        remedy = "If it was fitted on a sparse matrix, pass `sparse=True` (--sparse)."
        remedy += "" if options.sparse else " If it was fitted with `missing=0`, pass that."
    raise TrustError(
        f"The model fits the source's rows clearly better when {marker} is read as a missing"
        f" value, and XGBoost does not record whether it was. {remedy} {OTHERWISE}",
        code="ambiguous",
    )


class _Leaves:
    """XGBoost records each leaf's cover: the sum of the hessians of the rows that reached it."""

    def __init__(self, booster: InnerBooster) -> None:
        self._booster, self._rounds = booster, min(booster.rounds, _TREES_COMPARED)
        learner = json.loads(booster.booster.save_raw("json"))["learner"]
        forest = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]
        self._trees = list(
            zip(forest["trees"][:_TREES_COMPARED], forest["tree_info"], strict=False)
        )
        self._round_starts = set(forest["iteration_indptr"])
        score = learner["learner_model_param"]["base_score"]
        self._start = starting_margin(score, booster.objective).astype(np.float64)

    def misfit(self, model: PythonModel, given: ModelInput) -> float:
        """How far these rows are from spreading over the leaves as the fitted rows did.

        It is a G statistic, which is 0 for the very rows that an unweighted model was fitted on.
        """
        reached = self._booster.leaves(model.frame(given), model.options, self._rounds)
        offsets, total = model.offsets(given), 0.0
        margins = np.zeros((len(reached), self._booster.width))
        margins += self._start if offsets is None else offsets[:, None]
        for at, (tree, output) in enumerate(self._trees):
            if at in self._round_starts:
                hessians = self._hessians(margins)
            is_leaf = np.array(tree["left_children"]) < 0
            found = np.bincount(reached[:, at], hessians[:, output], len(is_leaf))[is_leaf]
            covers = np.array(tree["sum_hessian"])[is_leaf].clip(1e-12)
            total += 2 * len(reached) * entropy(found, covers)
            margins[:, output] += np.array(tree["split_conditions"])[reached[:, at]]
        return total

    def _hessians(self, margins: Floats) -> Floats:
        """Up to a constant factor. Those that depend on the target are taken as equal."""
        if self._booster.width > 1 or self._booster.objective in LOGIT_OBJECTIVES:
            shares = softmax(margins, axis=1) if self._booster.width > 1 else expit(margins)
            return np.asarray(shares * (1 - shares) + 1e-16)
        is_poisson = self._booster.objective == "count:poisson"
        return np.exp(margins) if is_poisson else np.ones_like(margins)


def _other_readings(model: PythonModel, given: ModelInput) -> Iterator[BoosterOptions]:
    options, booster = model.options, model.booster
    is_bare = booster is not None and not booster.steps
    if booster and is_bare and options.missing is None and booster.recorded_missing is None:
        yield from (replace(options, missing=each) for each in _likely_markers(given))
    elif model.names is None and not options.sparse:
        yield replace(options, sparse=True)


def _likely_markers(given: ModelInput) -> list[float]:
    """Zero, and each column's extreme and commonest values. Those like -999 come first."""
    counts: Counter[float] = Counter({0.0: 0})
    for column in (each for each in given.values() if each.dtype.kind == "f"):
        values, sizes = np.unique(column[np.isfinite(column)], return_counts=True)
        for at in {0, len(values) - 1, int(sizes.argmax())} if len(values) else ():
            counts[float(values[at])] += int(sizes[at])
    ranked = sorted(
        counts, key=lambda each: (not _USUAL_MARKER.fullmatch(number_text(each)), -counts[each])
    )
    return ranked[:_MOST_MARKERS]


def _rescaled_losses(actual: Floats, outputs: Floats) -> Floats:
    """Each row's squared error, once every output has its best intercept and a slope from 0 up.

    That removes the effect of class weights, of too few rounds and of a shift in the target's
    level. A regression is compared by ranks, so that a few large values do not decide.
    """
    if outputs.shape[1] == 1:
        targets, outputs = rankdata(actual)[:, None], rankdata(outputs, axis=0)
    else:
        targets = actual[:, None] == np.arange(outputs.shape[1])
    targets, outputs = targets - targets.mean(axis=0), outputs - outputs.mean(axis=0)
    slopes = (targets * outputs).sum(axis=0).clip(0) / np.square(outputs).sum(axis=0).clip(1e-30)
    return np.asarray(np.square(targets - slopes * outputs).sum(axis=1))
