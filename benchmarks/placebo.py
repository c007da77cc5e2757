"""How often a check that flags random rows gets a verdict, and how often planted errors are found.

Run it with `python -m benchmarks.placebo [HOUSING.CSV]`. Each learner is really fitted, on many
random sets of rows. A simulated ablation takes one set as its variant and others as its controls.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import stdtr
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, SGDRegressor
from sklearn.metrics import f1_score

from trustsql.analysis.ablation.statistics import against_control

REMOVED, ABLATIONS, REPEATS = 0.05, 2_000, (3, 5, 10, 30)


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
    return LogisticRegression().fit(rows, outcomes > 0).predict(held)


# Each learner, whether it is noisy, and how many sets of rows it is fitted on.
LEARNERS = {
    "least squares": (least_squares, False, 2_000),
    "logistic, F1": (logistic, False, 600),
    "boosting": (seeded(HistGradientBoostingRegressor, max_iter=15), False, 300),
    "least squares on a seeded 97%": (subsampled(0.97), True, 600),
    "least squares on a seeded 80%": (subsampled(0.8), True, 600),
    "stochastic gradient descent": (seeded(SGDRegressor, max_iter=5, tol=None), True, 150),
    "a forest of 5": (seeded(RandomForestRegressor, n_estimators=5, max_depth=4), True, 70),
}


def losses(data, learner, is_noisy, sets, seeds, *, planted=False, share=REMOVED):
    """Losses by seed: of the full table, without the planted errors, and without each set."""
    (rows, held), (outcomes, actual) = (np.split(each, 2) for each in data)
    random, count = np.random.default_rng(1), round(share * len(rows))
    wrong = np.flatnonzero(outcomes > 0)[:count]
    if planted:  # positive outcomes recorded as negative
        outcomes = outcomes * np.where(np.isin(np.arange(len(rows)), wrong), -1, 1)

    def loss(removed, seed):
        kept = np.delete(np.arange(len(rows)), removed)
        predicted = learner(rows[kept], outcomes[kept], held, seed)
        if predicted.dtype == bool:
            return -f1_score(actual > 0, predicted, average="macro")
        return np.sqrt(np.mean((predicted - actual) ** 2))

    removals = [np.arange(0), wrong]
    removals += [random.choice(len(rows), count, replace=False) for _ in range(sets)]
    found = [[loss(each, seed) for seed in range(seeds if is_noisy else 1)] for each in removals]
    return np.broadcast_to(found, (len(found), seeds))


def verdict_rates(scores, repeats, *, planted=False, ablations=ABLATIONS):
    """The share of verdicts under trustsql's test, sd * sqrt(1 + 1/R), and the paired t-test."""
    random, verdicts = np.random.default_rng(2), []
    for _ in range(ablations):
        seeds = random.permutation(scores.shape[1])[:repeats]
        own, *others = 2 + random.permutation(len(scores) - 2)[: repeats + 1]
        full, variant = scores[0, seeds], scores[1 if planted else own, seeds]
        control = scores[others, seeds]
        gaps = variant - control
        if gaps.std() < 1e-12:
            verdicts.append([False] * 3)
            continue
        size = abs(gaps.mean()) / gaps.std(ddof=1)
        errors = np.sqrt([1 + 1 / repeats, 1 / repeats])
        p_values = [against_control(variant, control, full, 0.95).p]
        p_values += list(2 * stdtr(repeats - 1, -size / errors))
        helps = gaps.mean() < 0 and variant.mean() <= full.mean()
        verdicts.append((np.array(p_values) < 0.05) & (helps or (gaps.mean() > 0 and not planted)))
    return np.mean(verdicts, axis=0)


def show(name, scores, *, planted=False):
    rates = [verdict_rates(scores, repeats, planted=planted) for repeats in REPEATS]
    cells = [" / ".join(f"{100 * rate:.1f}" for rate in each) for each in rates]
    print(f"| {name} | {'found' if planted else 'false'} |", " | ".join(cells), flush=True)


if __name__ == "__main__":
    data = housing(sys.argv[1]) if sys.argv[1:] else synthetic()
    print(f"Percent at {REPEATS} repeats: trustsql / sd * sqrt(1 + 1/R) / the paired t-test.")
    for name, (learner, is_noisy, sets) in LEARNERS.items():
        show(name, losses(data, learner, is_noisy, sets, 30))
        scores = losses(data, learner, is_noisy, max(40, sets // 4), 30, planted=True)
        show(name, scores, planted=True)
    # The hard case: the luck of a small set of rows is far from normal.
    features, outcomes = data
    gross = (features, (outcomes + 3) * np.where(np.arange(len(outcomes)) < 40, 100, 1))
    for label, table in {"": data, ", 40 gross errors elsewhere": gross}.items():
        for share in (0.002, 0.01):
            scores = losses(table, least_squares, False, 2_000, 30, share=share)
            show(f"least squares, {share:.1%} flagged{label}", scores)
