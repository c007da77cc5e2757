"""Counts the models that `register`'s fit check refuses: `python -m benchmarks.fit_check FOLDER`.

FOLDER holds the public tables. The check is called directly, without the rest of `register`.
"""

import argparse
import warnings
from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy import sparse
from xgboost import XGBClassifier, XGBRegressor

from trustsql import TrustError
from trustsql.models.conversion.fields import Usage
from trustsql.models.registration.boosters import BoosterOptions
from trustsql.models.registration.fit_check.check import require_fit
from trustsql.models.registration.python_models import Estimator

ROWS = 4_000
# Each file's target, the column whose halves make drift, and columns that are not features.
TABLES = {
    "Telco-Customer-Churn.csv": ("Churn", "MonthlyCharges", ["customerID"]),
    "adult_train.csv": ("target", "age", []),
    "german_credit.csv": ("default", "age", []),
    "hour.csv": ("cnt", "instant", ["instant", "dteday", "casual", "registered"]),
    "housing.csv": ("median_house_value", "latitude", []),
    "penguins.csv": ("species", "year", []),
}


class Table:
    def __init__(self, path, random):
        target, drifting, others = TABLES[path.name]
        rows = pd.read_csv(path, na_values=" ")
        rows = rows.sample(min(len(rows), ROWS), random_state=0)
        self.is_regression = rows[target].nunique() > 3
        codes = np.unique(rows[target], return_inverse=True)[1]
        self.y = rows[target].to_numpy(float) if self.is_regression else codes
        self.x = pd.get_dummies(rows.drop(columns=[target, *others])).to_numpy(float)
        self.others = {
            name: rows[name].to_numpy(float) for name in rows[others].select_dtypes("number")
        }
        self.is_early = (rows[drifting] <= rows[drifting].median()).to_numpy()
        self.weights = random.uniform(0.2, 3, len(rows)) * (1 + 4 * (self.y > np.median(self.y)))

    def xgboost(self, **options):
        kind = XGBRegressor if self.is_regression else XGBClassifier
        return kind(**{"n_estimators": 30, "max_depth": 4, "n_jobs": 1} | options)

    def lightgbm(self, **options):
        kind = LGBMRegressor if self.is_regression else LGBMClassifier
        return kind(**{"n_estimators": 30, "verbose": -1, "n_jobs": 1} | options)


def is_refused(model, x, y, others):
    original = Estimator(model, BoosterOptions())
    given = {str(at): column for at, column in enumerate(x.T)}
    original.survey([Usage(name) for name in given])
    try:
        require_fit(original, given, y.astype(float), lambda: given | others, set(given))
    except TrustError:
        return True
    return False


def ordinary_models(table):
    """Each model's kind, the model, and its sample weights."""
    xgboost, lightgbm, slow = table.xgboost, table.lightgbm, {"learning_rate": 0.05}
    plain = [xgboost(), xgboost(subsample=0.6), lightgbm()]
    weak = [
        xgboost(n_estimators=2, max_depth=1, **slow),
        xgboost(n_estimators=5, max_depth=2, subsample=0.5, base_score=0.5, **slow),
        lightgbm(n_estimators=3, num_leaves=2, boost_from_average=False),
        lightgbm(n_estimators=10, boost_from_average=False),
    ]
    weighted = [xgboost(subsample=0.7), xgboost(n_estimators=5, max_depth=2), lightgbm()]
    if table.is_regression:
        objectives = ("count:poisson", "reg:gamma", "reg:tweedie", "reg:absoluteerror")
        plain += [xgboost(objective=each, subsample=0.7) for each in objectives]
        plain += [lightgbm(objective=each) for each in ("poisson", "quantile")]
        plain += [lightgbm(boosting_type="dart")]
        plain += [lightgbm(boosting_type="rf", subsample=0.6, subsample_freq=1)]
    else:
        yield "Weighted", xgboost(scale_pos_weight=10), None
        yield "Weighted", xgboost(), (len(table.y) / np.bincount(table.y))[table.y]
        yield "Weighted", lightgbm(class_weight="balanced"), None
    yield from (("Ordinary", model, None) for model in plain)
    yield from (("Weak", model, None) for model in weak)
    yield from (("Weighted", model, table.weights) for model in weighted)


def ordinary(table):
    x, y = table.x, table.y
    for kind, model, weights in ordinary_models(table):
        yield kind, is_refused(model.fit(x, y, sample_weight=weights), x, y, table.others)
        for half in (table.is_early, ~table.is_early):
            model.fit(x[half], y[half], sample_weight=None if weights is None else weights[half])
            others = {name: values[~half] for name, values in table.others.items()}
            yield "Drifted", is_refused(model, x[~half], y[~half], others)


def unrecorded_missing(table, random):
    small = {"n_estimators": 5, "max_depth": 2}
    for options, weights in [
        ({}, None),
        ({"subsample": 0.7}, None),
        (small, None),
        ({}, table.weights),
    ]:
        model = table.xgboost(**options)
        model.fit(sparse.csr_matrix(table.x), table.y, sample_weight=weights)
        yield "Sparse", is_refused(model, table.x, table.y, table.others)
        x = np.where(random.random(table.x.shape) < 0.1, -999, table.x)
        model = table.xgboost(**options, missing=-999).fit(x, table.y, sample_weight=weights)
        model.missing = np.nan  # as its file loads
        yield "Missing -999", is_refused(model, x, table.y, table.others)


def exposures(table, random):
    models = [
        (table.xgboost(objective="count:poisson"), "base_margin"),
        (table.xgboost(objective="count:poisson", subsample=0.7), "base_margin"),
        (table.lightgbm(objective="poisson"), "init_score"),
    ]
    for (low, high), rate in product([(0.1, 1), (0.5, 1.5), (1, 30)], [0.2, 1, 5]):
        years = random.uniform(low, high, len(table.y))
        counts = random.poisson(table.y / table.y.mean() * rate * years)
        for model, argument in models:
            model.fit(table.x, counts)
            yield "Exposure not used", is_refused(model, table.x, counts, {"years": years})
            model.fit(table.x, counts, **{argument: np.log(years)})
            yield "Exposure in source", is_refused(model, table.x, counts, {"years": years})
            yield "Exposure not in source", is_refused(model, table.x, counts, {})


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.fit_check")
    parser.add_argument("folder", type=Path)
    folder, random = parser.parse_args().folder, np.random.default_rng(0)
    warnings.simplefilter("ignore")
    tried, refused = Counter(), Counter()
    for name in TABLES:
        table = Table(folder / name, random)
        results = [*ordinary(table), *unrecorded_missing(table, random)]
        results += exposures(table, random) if table.is_regression else []
        tried.update(kind for kind, _ in results)
        refused.update(kind for kind, result in results if result)
    for kind, count in tried.items():
        print(f"{kind}: {refused[kind]} of {count} refused")


if __name__ == "__main__":
    main()
