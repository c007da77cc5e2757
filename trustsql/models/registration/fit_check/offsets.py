"""Finds an offset that a booster was fitted with: `base_margin`, `init_score` or `baseline`."""

import json
import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, logit

from trustsql.coded_rows import Floats
from trustsql.errors import TrustError
from trustsql.models.conversion.lightgbm_trees import read_sections
from trustsql.models.registration.boosters import (
    LOG_OBJECTIVES,
    LOGIT_OBJECTIVES,
    InnerBooster,
)
from trustsql.models.registration.fit_check.evidence import (
    OTHERWISE,
    STANDARD_ERRORS,
    is_clearly_lower,
)

# How far a mean prediction may stray, as a share of the target's mean under a log link, and else
# of its standard deviation. A gamma or Tweedie fit does not aim at the overall mean.
_LEVEL_TOLERANCES = {
    **dict.fromkeys(["count:poisson", "poisson"], 0.1),
    **dict.fromkeys(["reg:squarederror", "regression"], 0.2),
    **dict.fromkeys(["reg:gamma", "gamma", "reg:tweedie", "tweedie"], 0.3),
}
# Under row sampling, an exposure that is unrelated to the features hardly shows in the first tree.
_EXPOSURE_SLACK = 2


class _Link(NamedTuple):
    margin: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]  # of a mean
    loss: Callable[[Floats, Floats], Floats]  # of targets and margins


_IDENTITY = _Link(np.asarray, np.asarray, np.ones_like, lambda y, margins: (y - margins) ** 2)
_LOG = _Link(np.log, np.exp, np.asarray, lambda y, margins: np.exp(margins) - y * margins)
_LOGIT = _Link(
    logit,
    expit,
    lambda mean: mean * (1 - mean),
    lambda y, margins: np.logaddexp(0, margins) - y * margins,
)


class _Start(NamedTuple):
    """What a booster's first tree shows about the margin that it started from."""

    margin: float  # which an offset takes the place of
    is_average: bool  # it started from the target's average, so it had no offset
    skipped_average: bool = False  # it was set to start from the average, and did not


def _link_of(booster: InnerBooster) -> _Link:
    if booster.objective in LOG_OBJECTIVES:
        return _LOG
    return _LOGIT if booster.objective in LOGIT_OBJECTIVES else _IDENTITY


def _lightgbm_start(booster: InnerBooster) -> _Start:
    """LightGBM folds the average into its first tree, which then has a shrinkage of 1."""
    first = read_sections(booster.booster, 1)[1]
    text = booster.booster.model_to_string(num_iteration=1)
    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", text, re.MULTILINE))
    would_fold = settings.get("boost_from_average") == "1" and settings.get("boosting") != "dart"
    has_folded = first["shrinkage"] == "1"
    return _Start(0.0, has_folded, would_fold and not has_folded)


def _catboost_start(booster: InnerBooster) -> _Start:
    """CatBoost keeps the average as its bias, and never starts from it if it has a baseline."""
    _, bias = booster.booster.get_scale_and_bias()
    return _Start(0.0, bool(np.any(bias)))


def _xgboost_start(booster: InnerBooster, actual: Floats) -> _Start:
    """From the target's average, the gradients at the first tree's root add up to 0."""
    learner = json.loads(booster.booster[:1].save_raw("json"))["learner"]
    score = np.array([float(learner["learner_model_param"]["base_score"].strip("[]"))])
    trees, link = learner["gradient_booster"], _link_of(booster)
    root = trees.get("gbtree", trees)["model"]["trees"][0]["base_weights"][0]
    unit = actual.std() if link is _IDENTITY else 1.0
    return _Start(float(link.margin(score)[0]), abs(root) < 1e-5 * unit)


def require_no_offset(
    booster: InnerBooster,
    actual: Floats,
    predicted: Floats,
    first_round: Floats,
    columns: Mapping[str, Floats],
    features: set[str],
) -> None:
    """Refuse the model if a column fits as its offset, or its level shows that it had one."""
    if booster.is_lightgbm:
        start, argument = _lightgbm_start(booster), "init_score"
    elif booster.is_xgboost:
        start, argument = _xgboost_start(booster, actual), "base_margin"
    else:
        start, argument = _catboost_start(booster), "baseline"
    if start.is_average:
        return
    link = _link_of(booster)
    first_tree = link.margin(first_round) - start.margin
    misfit = _first_tree_misfit(link, actual, first_tree, np.full(len(actual), start.margin))
    unit = abs(actual.mean()) if link is _LOG else actual.std()
    noise = STANDARD_ERRORS * actual.std() / np.sqrt(len(actual))
    tolerance = _LEVEL_TOLERANCES.get(booster.objective, 0.1) * unit + noise
    margins = link.margin(predicted.clip(1e-9, 1 - 1e-9) if link is _LOGIT else predicted)
    losses, better = _levelled_losses(link, actual, margins), []
    offsets = {("offset", name): own for name, own in columns.items() if name not in features}
    if link is _LOG:
        offsets |= {("exposure", name): np.log(own) for name, own in columns.items()}
    for (option, column), offset in offsets.items():
        moved = margins - start.margin + offset
        if not abs(link.mean(moved).mean() - actual.mean()) <= tolerance:
            continue
        moved_losses = link.loss(actual, moved)
        # A column that leaks the target also lowers the loss. But the first tree was not fitted to
        # its residuals, and it does better still by itself or at twice its size.
        rivals = [_levelled_losses(link, actual, each).mean() for each in (offset, moved + offset)]
        allowed = misfit * (_EXPOSURE_SLACK if option == "exposure" else 1)
        if (
            is_clearly_lower(moved_losses, losses)
            and _first_tree_misfit(link, actual, first_tree, offset) < allowed
            and moved_losses.mean() < min(rivals)
        ):
            better.append((moved_losses.mean(), option, column))
    if better:
        _, option, column = min(better)
        raise TrustError(
            f"The model fits the source's target clearly better with '{column}' as its {option},"
            f" and a booster does not record its `{argument}`. If it was fitted that way, pass"
            f" `{option}='{column}'`. {OTHERWISE}",
            code="ambiguous",
        )
    # Boosting moves the mean prediction from its start toward the target's mean, and no further.
    low, high = sorted([link.mean(np.array([start.margin]))[0], actual.mean()])
    has_strayed = not low - tolerance <= predicted.mean() <= high + tolerance
    if booster.is_lightgbm:  # only an average that is a margin of 0 is skipped without an offset
        has_strayed = start.skipped_average and high - low > tolerance
    if has_strayed and booster.objective in _LEVEL_TOLERANCES:
        exposure = ", or `exposure`, a column whose logarithm it was" if link is _LOG else ""
        raise TrustError(
            f"The model seems to have been fitted with an offset (`{argument}`), which a booster"
            f" does not record: its predictions average {predicted.mean():.4g}, and the source's"
            f" target {actual.mean():.4g}. Pass `offset`, the column that holds it{exposure}."
            f" {OTHERWISE}",
            code="ambiguous",
        )


def _levelled_losses(link: _Link, actual: Floats, margins: Floats) -> Floats:
    """The losses once the margins are shifted to predict the target's mean."""
    wanted = link.margin(actual.mean(keepdims=True))[0]
    ends = wanted - margins.max() - 1, wanted - margins.min() + 1
    if not np.isfinite(ends).all():
        return link.loss(actual, margins)
    shift = brentq(lambda by: link.mean(margins + by).mean() - actual.mean(), *ends, disp=False)
    return link.loss(actual, margins + shift)


def _first_tree_misfit(link: _Link, actual: Floats, tree: Floats, start: Floats) -> float:
    """The share of the residuals in the first tree's leaves that its values do not explain.

    A leaf's value is proportional to the Newton step from the margin that the model started at,
    so the share is near 0 for the true start. `tree` is the first tree's value for each row.
    """
    leaf, means = np.unique(tree, return_inverse=True)[1], link.mean(start)
    hessians = link.variance(means)
    gradients, covers = np.bincount(leaf, actual - means), np.bincount(leaf, hessians)
    explained = max(float(tree @ (actual - means)), 0) ** 2 / (hessians @ np.square(tree))
    return float(1 - explained / (np.square(gradients) / covers).sum())
