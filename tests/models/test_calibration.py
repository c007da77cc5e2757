import numpy as np
import pytest
from sklearn.calibration import _sigmoid_calibration
from sklearn.isotonic import IsotonicRegression
from support import customers, frame_of, value_of

from trustsql.models.training.calibrating import isotonic_curve, platt_curve

OVERFITTED = {
    "algorithm": "boosted",
    "parameters": {"max_iter": 60, "learning_rate": 0.5, "min_samples_leaf": 2},
}


@pytest.mark.parametrize(
    ("rows", "target", "method"),
    [(1_100, "churned", "platt"), (3_000, "churned", "isotonic"), (1_500, "plan", "isotonic")],
)
def test_an_overconfident_model_is_calibrated_and_keeps_its_reasons(wh, rows, target, method):
    frame = customers(rows, 1)
    raw = wh.train("raw", frame, target, calibrate=False, **OVERFITTED)
    trained = wh.train("m", frame, target, **OVERFITTED)
    assert (raw.calibration, trained.calibration) == ("left uncalibrated", method)
    assert trained.metrics["brier"] < raw.metrics["brier"]
    assert trained.metrics["calibration_error"] < raw.metrics["calibration_error"] / 2
    assert trained.path == "row vectors"
    wh.score("m", customers(500, 2), "scored")
    assert value_of(wh, "select count(reason_3) from scored") > 490
    curve = frame_of(wh, "from trust.reliability where model = 'm'")
    assert curve.row_count.sum() == trained.holdout_rows
    error = np.average((curve.predicted - curve.observed).abs(), weights=curve.row_count)
    assert value_of(
        wh, "select calibration_error from trust.versions where model = 'm'"
    ) == pytest.approx(error)
    assert (trained.calibration_band == "not enough data") == (trained.holdout_rows < 500)


def test_calibration_that_does_not_help_on_the_holdout_is_dropped(wh):
    frame = customers(1_500, 1)
    trained = wh.train("m", frame, "churned", holdout=frame[:600].assign(id=-1), **OVERFITTED)
    assert (
        trained.calibration == "left uncalibrated"
    )  # in sample, the raw scores are nearly perfect


@pytest.mark.parametrize(
    ("rate", "error", "band"),
    [
        (0.4, 0.049, "safe for a rule"),
        (0.4, 0.149, "fine for ranking"),
        (0.4, 0.151, "ranks only"),
        (0.02, 0.004, "safe for a rule"),
        (0.02, 0.006, "fine for ranking"),
        (0.02, 0.016, "ranks only"),
    ],
)
def test_bands(wh, rate, error, band):
    rows = f"select range < {2_000 * rate} as y, {rate - error:.3f}e0 - range * 1e-9 as p from range(2000)"
    wh.register("m", source=rows, target="y", score="p")
    assert value_of(wh, "select calibration_band from trust.versions") == band


def test_curves_follow_scikit_learns_and_rise_strictly():
    random = np.random.default_rng(0)
    scores = random.beta(2, 2, 20_000)
    is_class, points = random.random(20_000) < scores**2, np.linspace(0.1, 0.9, 50)
    isotonic, platt = isotonic_curve(scores, is_class), platt_curve(scores, is_class)
    # It passes through the middle of each of scikit-learn's level stretches.
    steps, middles = IsotonicRegression().fit(scores, is_class), isotonic.knots[5:-8]
    np.testing.assert_allclose(isotonic(middles), steps.predict(middles), atol=0.02)
    slope, offset = _sigmoid_calibration(np.log(scores / (1 - scores)), is_class * 1)
    np.testing.assert_allclose(
        platt(points), 1 / (1 + np.exp(slope * np.log(points / (1 - points)) + offset)), atol=0.002
    )
    for curve in (isotonic, platt, isotonic_curve(np.full(9, 0.5), np.zeros(9, bool))):
        assert (np.diff(curve(np.linspace(0, 1, 999))) > 0).all()
