"""The search stops boosting on its own held-out rows, whichever scikit-learn is installed."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import log_loss, mean_squared_error

from trustsql.coded_rows import Input
from trustsql.models.training.recipes import Recipe
from trustsql.models.training.search import Problem, _fit_with_early_stopping


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_boosting_stops_at_the_round_with_the_least_held_out_loss(classes):
    random = np.random.default_rng(0)
    rows, weights = random.normal(size=(300, 2)), random.uniform(0.5, 1.5, 300)
    signal = rows[:, 0] + random.normal(size=300)
    outcomes = np.digitize(signal, [0, 1][: classes - 1]) if classes else signal
    inputs = [Input("a", None), Input("b", None)]
    problem = Problem(inputs, rows, outcomes, classes, np.arange(300), None, weights)
    fit, test = np.arange(200), np.arange(200, 300)
    pipeline, best = _fit_with_early_stopping(problem, Recipe("boosted"), fit, test)

    plain = (HistGradientBoostingClassifier if classes else HistGradientBoostingRegressor)()
    plain.set_params(max_iter=60).fit(rows[fit], outcomes[fit], weights[fit])
    stages = plain.staged_predict_proba if classes else plain.staged_predict
    loss = log_loss if classes else mean_squared_error
    losses = [
        loss(outcomes[test], each, sample_weight=weights[test]) for each in stages(rows[test])
    ]
    assert best == np.argmin(losses) + 1
    assert best < pipeline[-1].n_iter_ <= best + 15
