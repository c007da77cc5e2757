import subprocess
import sys

import numpy as np
import pytest

from trustsql.coded_rows import MAX_FEATURES
from trustsql.udfs import answers
from trustsql.udfs.answers import Slot, decide, write_answers
from trustsql.udfs.model import Contrast
from trustsql.udfs.question import Question


@pytest.fixture(autouse=True, params=["numpy", "compiled"])
def both_ways(request, monkeypatch):
    monkeypatch.setattr(answers._write, "_cells", -np.inf if request.param == "numpy" else np.inf)


def answered(question, outputs, effects):
    """Effects are [output, feature, row]. Their slots need not be in feature order."""
    features = np.tile(np.arange(effects.shape[1])[::-1, None], len(outputs))
    written = np.zeros((Slot.REASONS + 2 * question.reasons, len(outputs)))
    write_answers(question, Contrast(outputs, features, effects[:, ::-1].copy()), written)
    return written


def ranked(effects, top, only_positive=False):
    question = Question(top, toward=0 if only_positive else None)
    reasons = answered(question, np.ones((1, 1)), np.array(effects)[None, :, None])[Slot.REASONS :]
    return [
        (int(feature), effect) for feature, effect in reasons.reshape(-1, 2) if not np.isnan(effect)
    ]


@pytest.mark.parametrize(("classes", "kept"), [(2, 1), (2, 2), (4, 4)])
@pytest.mark.parametrize("toward", [None, 0, 1])
def test_answers_equal_a_plain_sort(classes, kept, toward):
    random = np.random.default_rng(0)
    outputs = random.integers(1, 4, (300, classes)) / 4
    effects = random.integers(-3, 4, (classes, 7, 300)) / 10
    if classes == 2:
        effects[0] = -effects[1]
    written = answered(Question(9, 1, toward=toward), outputs, effects[-kept:])
    for row, answer in enumerate(written.T):
        choice = outputs[row].argmax()
        own = effects[choice if toward is None else toward, :, row]
        own = own if toward is None else own.clip(0)
        order = sorted(range(7), key=lambda feature: -abs(own[feature]))
        reasons = [
            (at + 1, own[at]) if own[at] else (at + 1 + MAX_FEATURES, np.nan) for at in order
        ]
        expected = [choice, *outputs[row, [choice, 1]], *np.ravel(reasons), 0, 0, 0, 0]
        np.testing.assert_array_equal(answer, expected)


@pytest.mark.parametrize(("positive", "expected"), [(1, [0, 1, 1]), (0, [0, 0, 1])])
def test_the_positive_class_is_given_at_or_above_its_threshold(positive, expected):
    outputs = np.array([[0.8, 0.2], [0.7, 0.3], [0.25, 0.75]])
    assert decide(Question(positive=positive, threshold=0.3), outputs).tolist() == expected


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_is_refused(bad):
    with pytest.raises(ArithmeticError, match="not a finite number"):
        answered(Question(), np.array([[0.5, 0.5], [1, bad]]), np.zeros((1, 1, 2)))
    with pytest.raises(ArithmeticError, match="at some typical values"):
        ranked([0.3, 0.2, bad], 1, only_positive=True)


def test_largest_by_size_with_ties_in_feature_order():
    assert ranked([0.1, -0.3, 0.3, 0.2], 3) == [(2, -0.3), (3, 0.3), (4, 0.2)]


def test_rounding_noise_does_not_break_a_tie():
    assert [feature for feature, _ in ranked([0.3, 0.1 + 0.2], 2)] == [1, 2]


def test_tiny_effects_are_no_reason():
    assert ranked([9e-10, -1e-9, 0.0], 3) == [(2, -1e-9)]


def test_toward_a_label_only_positive_effects_count():
    assert ranked([-0.9, 0.1, 0.2], 3, only_positive=True) == [(3, 0.2), (2, 0.1)]


def test_a_worker_loads_the_udfs_without_a_database_or_scikit_learn():
    code = (
        "import sys, trustsql.udfs.tuned, trustsql.udfs.scorer; print({'duckdb', 'sklearn'} &"
        " set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
