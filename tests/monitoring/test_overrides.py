import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint
from support import frame_of, put, refused, value_of

from trustsql import TrustWarning


def applicants(rows, seed):
    """Synthetic. The score is blind to the group, and people decline some of 'b' against it."""
    random = np.random.default_rng(seed)
    score, group = random.random(rows), random.choice(["a", "b", "c"], rows)
    is_approved = (score < 0.6) ^ (random.random(rows) < 0.04)
    is_approved &= (group != "b") | (random.random(rows) < 0.6)
    is_approved |= (group == "c") & (random.random(rows) < 0.3)
    return pd.DataFrame(
        {
            "id": np.arange(rows) + seed * 10_000,
            "pd": score,
            "grp": group,
            "w": random.integers(1, 4, rows),
            "approved": is_approved,
            "action": np.where(
                is_approved, "Approved", random.choice(["declined", "referred"], rows)
            ),
            "final": np.where(is_approved, "no", "yes"),
            "bad": np.where(random.random(rows) < score, "yes", "no"),
        }
    )


NOW = applicants(1_800, 2)


def registered(wh, **options):
    wh.register(
        "m",
        source=applicants(300, 1),
        target="bad",
        score="pd",
        features=[],
        threshold=0.6,
        **options,
    )
    put(wh, "book", NOW)
    return wh


@pytest.mark.parametrize("weight", [None, "w"])
def test_selection_is_by_the_real_decision_against_the_control_group(wh, weight):
    registered(wh, weight=weight).set_fairness(
        "m", ["grp"], "no", decision="final", control={"GRP": "A"}
    )
    assert wh.monitor("m", "book").alerts == ["fairness"]
    groups = frame_of(wh, "from trust.fairness order by group_value")
    weights, by_model = NOW.w if weight else NOW.w * 0 + 1, NOW.pd < 0.6

    def share(rows):
        return (weights * rows).groupby(NOW.grp).sum() / weights.groupby(NOW.grp).sum()

    np.testing.assert_allclose(groups.selection_rate, share(NOW.approved))
    np.testing.assert_allclose(groups.ratio, share(NOW.approved) / share(NOW.approved)["a"])
    np.testing.assert_allclose(groups.model_selection_rate, share(by_model))
    np.testing.assert_allclose(groups.override_rate, share(NOW.approved != by_model))
    assert list(groups.overrides_against) == list((by_model & ~NOW.approved).groupby(NOW.grp).sum())
    assert list(groups.overrides_in_favour) == list(
        (~by_model & NOW.approved).groupby(NOW.grp).sum()
    )
    assert list(groups.status) == ["no flag", "review", "no flag"]
    assert groups.ratio[2] > 1
    if not weight:
        overrides = groups.overrides_against + groups.overrides_in_favour
        low, _ = proportion_confint(overrides, groups.row_count, method="wilson")
        np.testing.assert_allclose(groups.override_rate_low, low)

    # The verdict follows the control at once, and drops evidence of another kind of decision.
    open_causes = "select max(message) from trust.causes where is_open and kind = 'fairness'"
    assert "of the rate of 'a'" in value_of(wh, open_causes)
    wh.set_fairness("m", ["grp"], "no", decision="final", control={"grp": "c"})
    assert "of the rate of 'c'" in value_of(wh, open_causes)
    wh.set_fairness("m", ["grp"], "no")
    assert value_of(wh, open_causes) is None


def test_decisions_in_their_own_words_may_come_with_the_outcomes(wh):
    registered(wh).set_fairness("m", ["grp"], "no", decision='{"action": "approved"}')
    with pytest.warns(TrustWarning, match="If they come with the outcomes"):
        wh.monitor("m", "select id, pd, grp from book")
    wh.set_outcomes("m", "select id, bad, action from book where id % 10 > 0", "id", "bad")
    found, decided = wh.fairness("m"), NOW[NOW.id % 10 > 0]
    assert [row["selection_rate"] for row in found.groups] == pytest.approx(
        list(decided.groupby("grp").approved.mean())
    )
    assert "Left out 180 rows with no decision." in found.notes
    wh.set_outcomes(
        "m", "select id, bad, unnest([action, 'void']) as action from book", "id", "bad"
    )
    with pytest.warns(TrustWarning, match="more than one 'action' for 1,800 rows"):
        wh.fairness("m")


def test_a_decision_from_before_the_run_is_not_the_runs(wh):
    registered(wh).set_fairness("m", ["grp"], "no", decision={"action": "approved"})
    with pytest.warns(TrustWarning, match="If they come with the outcomes"):
        wh.monitor("m", "select id, pd, grp from book", as_of="2025-06-01")
    day = "if(id % 10 = 0, date '2024-01-01', date '2025-06-30') as day"
    dated = f"select id, bad, action, {day} from book"
    wh.set_outcomes("m", dated, "id", "bad", outcome_time="day", horizon="30 days")
    assert "Left out 180 rows with no decision." in wh.fairness("m").notes


def test_a_decision_or_control_that_cannot_be_read_never_passes(wh):
    registered(wh).monitor("m", "book")
    for options, warning, status in [
        ({"decision": "approved"}, "either value could be the favourable", "not measured"),
        ({"decision": "action"}, "not among 'no', 'yes'", "not measured"),
        ({"decision": {"action": "aproved"}}, "No row has 'aproved'", "not measured"),
        ({"control": {"grp": "z"}}, "'z', is not among", "not enough data"),
    ]:
        wh.set_fairness("m", ["grp"], "no", **options)
        with pytest.warns(TrustWarning, match=warning):
            assert {row["status"] for row in wh.fairness("m").groups} == {status}
    wh.set_fairness("m", ["grp"], "no", decision={"approved": False})
    with pytest.warns(TrustWarning, match="the right way round"):
        wh.fairness("m")
    with refused("invalid_argument", "not an attribute"):
        wh.set_fairness("m", ["grp"], "no", control={"sex": "male"})
    with refused("invalid_argument", "'under 2', '2 and over'"):
        wh.set_fairness("m", ["w"], "no", bands={"w": [2]}, control={"w": "young"})
