"""How often a check that flags random rows gets a verdict, and how often planted errors are found.

Run it with `python -m benchmarks.placebo [HOUSING.CSV]`. Each learner is really fitted, on many
random sets of rows. A simulated ablation takes one set as its variant and others as its controls.
"""

import sys
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, SGDRegressor

from trustsql.analysis.ablation.holdout import Holdout, jackknife_groups
from trustsql.analysis.ablation.statistics import Sample, against_control, outlier_inflation

REMOVED, ABLATIONS, REPEATS = 0.05, 1_000, (3, 5, 10, 30)


def synthetic(rows=2_000):
    random = np.random.default_rng(0)
    features = random.normal(size=(rows, 6))
    return features, features @ np.linspace(1, 0.2, 6) + random.normal(size=rows)


def housing(file):
    frame = pd.read_csv(file).dropna().select_dtypes("number").sample(4_000, random_state=0)
    values = ((frame - frame.mean()) / frame.std()).to_numpy()
    return values[:, :-1], values[:, -1]


def least_squares(rows, outcomes, held, seed):
    return held @ np.linalg.solve(rows.T @ rows, rows.T @ outcomes)


def subsampled(share):
    def learner(rows, outcomes, held, seed):
        chosen = np.random.default_rng(seed).random(len(rows)) < share
        return least_squares(rows[chosen], outcomes[chosen], held, seed)

    return learner


def seeded(kind, **parameters):
    return lambda rows, outcomes, held, seed: (
        kind(random_state=seed, **parameters).fit(rows, outcomes).predict(held)
    )


def logistic(rows, outcomes, held, seed):
    return LogisticRegression().fit(rows, outcomes > 0).predict_proba(held)


# Each learner, whether it is noisy, and how many sets of rows it is fitted on.
LEARNERS = {
    "least squares": (least_squares, False, 2_000),
    "logistic, F1": (logistic, False, 600),
    "logistic, log loss": (logistic, False, 300),
    "boosting": (seeded(HistGradientBoostingRegressor, max_iter=15), False, 300),
    "least squares on a seeded 97%": (subsampled(0.97), True, 300),
    "least squares on a seeded 80%": (subsampled(0.8), True, 300),
    "stochastic gradient descent": (seeded(SGDRegressor, max_iter=5, tol=None), True, 80),
    "a forest of 5": (seeded(RandomForestRegressor, n_estimators=5, max_depth=4), True, 40),
}
METRICS = {"logistic, F1": "f1_macro", "logistic, log loss": "log_loss"}


class Fits(NamedTuple):
    """Row 0 is the full table, row 1 lacks the planted errors, and the rest lack a random set."""

    losses: np.ndarray  # [set, seed, 0 for the whole holdout or 1 + the group left out]
    removed: np.ndarray  # [set, training row]
    outcomes: np.ndarray | None  # of a regression's training rows


def fits(data, learner, is_noisy, sets, *, planted=False, share=REMOVED, metric="rmse"):
    (rows, held), (outcomes, actual) = (np.split(each, 2) for each in data)
    random, count = np.random.default_rng(1), round(share * len(rows))
    wrong = np.isin(np.arange(len(rows)), np.flatnonzero(outcomes > 0)[:count])
    if planted:  # positive outcomes recorded as negative
        outcomes = np.where(wrong, -outcomes, outcomes)
    classes, groups = 2 if learner is logistic else 0, jackknife_groups(np.arange(len(held)))
    holdout = Holdout(
        (actual > 0) * 1 if classes else actual, np.ones(len(held)), groups, classes, 1
    )

    def loss(removed, seed):
        predicted = learner(rows[~removed], outcomes[~removed], held, seed)
        found = holdout.measure(predicted.reshape(len(held), -1), has_probabilities=True)
        sign = -1 if metric == "f1_macro" else 1
        return sign * np.array([found.scores[metric], *found.jackknife[metric]])

    removed = [np.zeros(len(rows), bool), wrong]
    removed += [random.permutation(len(rows)) < count for _ in range(sets)]
    seeds = max(REPEATS)
    found = np.array([[loss(each, s) for s in range(seeds if is_noisy else 1)] for each in removed])
    losses = np.broadcast_to(found, (len(found), seeds, found.shape[2]))
    return Fits(losses, np.array(removed), None if classes else outcomes)


def verdict_rates(fitted, repeats, *, planted=False):
    """The share of verdicts with the built-in evaluator, and with a function of the user's."""
    random, verdicts, losses = np.random.default_rng(2), [], fitted.losses
    for _ in range(ABLATIONS):
        seeds = random.permutation(losses.shape[1])[:repeats]
        own, *others = 2 + random.choice(len(losses) - 2, repeats + 1, replace=False)
        arms = [losses[sets, seeds] for sets in (1 if planted else own, others, 0)]
        inflation = 1.0
        if fitted.outcomes is not None:
            inflation = outlier_inflation(fitted.outcomes, fitted.removed[others].sum(axis=0))
        built_in = [Sample(each[:, 0], each[:, 1:].mean(axis=0)) for each in arms]
        tests = [
            against_control(*built_in, 0.95, inflation),
            against_control(*(Sample(each[:, 0]) for each in arms), 0.95),
        ]
        variant, control, full = (each[:, 0].mean() for each in arms)
        counts = variant <= full if variant < control else not planted
        verdicts.append([counts and each.p is not None and each.p < 0.05 for each in tests])
    return np.mean(verdicts, axis=0)


def show(name, fitted, *, planted=False):
    rates = np.transpose([verdict_rates(fitted, repeats, planted=planted) for repeats in REPEATS])
    cells = [" / ".join(f"{100 * rate:.1f}" for rate in each) for each in rates]
    print(f"| {name} | {'found' if planted else 'false'} |", " | ".join(cells), flush=True)


if __name__ == "__main__":
    data = housing(sys.argv[1]) if sys.argv[1:] else synthetic()
    print(f"Percent at {REPEATS} repeats: the built-in evaluator | a function of the user's.")
    for name, (learner, is_noisy, sets) in LEARNERS.items():
        metric = METRICS.get(name, "rmse")
        show(name, fits(data, learner, is_noisy, sets, metric=metric))
        for share in (REMOVED, 3 * REMOVED) if metric == "f1_macro" else (REMOVED,):
            options = {"planted": True, "share": share, "metric": metric}
            fitted = fits(data, learner, is_noisy, max(40, sets // 4), **options)
            show(f"{name}, {share:.0%} planted", fitted, planted=True)
    # The hard case: with a few very influential rows, a small set's effect is far from normal.
    features, outcomes = data
    row = np.arange(len(outcomes))
    for label, is_gross in {"the training rows": row < 40, "all rows": row % 25 == 0}.items():
        table = features, (outcomes + 3) * np.where(is_gross, 100, 1)
        for share in (0.002, 0.01):
            name = f"least squares, {share:.1%} flagged, gross errors among {label}"
            show(name, fits(table, least_squares, False, 2_000, share=share))
