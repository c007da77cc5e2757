import subprocess
import sys

import numpy as np

from trustsql.udfs.ranking import rank


def ranked(effects, top, only_positive=False):
    reasons = np.zeros((1, 2 * top))
    features = np.arange(len(effects))[::-1, None].copy()  # slots need not be in feature order
    rank(np.array(effects)[::-1, None].copy(), features, only_positive, reasons)
    return [(int(feature), effect) for feature, effect in reasons.reshape(-1, 2) if effect]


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
