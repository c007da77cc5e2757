"""Spellings that the model keeps apart are separate groups, and all others are merged."""

import numpy as np
import pandas as pd
import pytest
from support import frame_of, put

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")


def test_groups_follow_the_models_own_categories(wh):
    random = np.random.default_rng(0)
    grade = random.choice(["a", "A", "b", "B"], 1_200)
    is_high = grade == "a"
    rows = pd.DataFrame({"grade": grade, "hint": np.where(is_high, "p", "q")})
    put(wh, "history", rows.assign(y=(random.random(1_200) < np.where(is_high, 0.9, 0.1)) * 1))
    wh.train("m", "history", "y", algorithm="linear")
    wh.set_fairness("m", ["grade"], 1)
    wh.score("m", "history", "scored", reasons=0)
    groups = frame_of(wh, "from trust.fairness").set_index("group_value")
    assert groups.selection_rate[["a", "A"]].tolist() == [1, 0]
    expected = [is_high.sum(), (grade == "A").sum(), np.isin(grade, ["b", "B"]).sum()]
    assert sorted(groups.row_count) == sorted(expected)
    (tie,) = wh.proxies("m", "grade").ties
    assert tie["cramers_v"] == pytest.approx(1, abs=0.01)
