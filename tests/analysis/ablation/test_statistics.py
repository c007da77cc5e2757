import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests
from support import frame_of, refused

from trustsql.analysis.ablation.statistics import Sample, adjusted, against_base, against_control

CHECKS = {"high": "y > -1", "low": "y < 1", "odd": "id % 9 <> 0"}


def noisy_mean(train, seed):
    frame = train.df()
    noise = np.random.default_rng([seed, int(frame.id.sum())]).normal(scale=0.01)
    return {"mean": frame.y.mean() + noise, "loss": frame.y.std() + noise}


@pytest.mark.parametrize("method", ["holm", "bonferroni"])
def test_adjusted_values_match_statsmodels(method):
    random = np.random.default_rng(0)
    for size in (1, 2, 7, 40):
        p_values = (random.random(size) ** 4).round(3)
        found = adjusted([None, *p_values], method)
        assert found[0] is None
        np.testing.assert_allclose(found[1:], multipletests(p_values, method=method)[1])


def test_with_no_control_the_test_is_scipys_paired_one(lab, ablate):
    result = ablate(checks=CHECKS, evaluate=noisy_mean, metric="mean", repeats=6, conf_level=0.9)
    scores = frame_of(lab, "from trust.ablation_scores").set_index(["metric", "variant"]).score
    for metric in ("mean", "loss"):
        rows = [row for row in result.effects if row["metric"] == metric]
        for row in rows:
            own = scores.sort_index(kind="stable")[metric]
            test = stats.ttest_rel(own[row["variant"]], own["full"])
            assert row["sd"] == pytest.approx(own[row["variant"]].std())
            assert row["p_value"] == row["p_vs_full"] == pytest.approx(test.pvalue)
            interval = (row["delta_vs_full_low"], row["delta_vs_full_high"])
            assert interval == pytest.approx(tuple(test.confidence_interval(0.9)))
            assert (row["verdict"] is None) == (metric == "loss")
        holm = multipletests([row["p_value"] for row in rows], method="holm")[1]
        assert [row["p_adjusted"] for row in rows] == pytest.approx(holm)


def test_a_deterministic_learner_gets_the_prediction_interval(lab, ablate):
    """One value against a sample is a pooled t-test with a group of one."""
    result = ablate(checks=CHECKS, variants=["drop_each"], control="size_matched", repeats=5)
    scores = frame_of(lab, "from trust.ablation_scores")
    for row in result.effects:
        controls = scores.control_score[scores.variant == row["variant"]]
        test = stats.ttest_ind([row["mean"]], controls)
        assert row["p_vs_control"] == pytest.approx(test.pvalue)
        interval = (row["delta_vs_control_low"], row["delta_vs_control_high"])
        assert interval == pytest.approx(tuple(test.confidence_interval()))
    assert [row["verdict"] for row in result.effects] == ["helps", "hurts", "inconclusive"]


@pytest.mark.parametrize(
    ("options", "verdict", "why"),
    [
        ({"higher_is_better": False}, "hurts", None),
        ({"metric": "log_loss", "higher_is_better": None}, "hurts", None),
        ({"metric": "roc_auc", "higher_is_better": None}, "helps", None),
        ({"min_effect": 5}, "inconclusive", "smaller than min_effect"),
        ({"repeats": 2}, "inconclusive", "fewer than 3 repeats"),
        ({"control": "none"}, "inconclusive", "no variance to judge by"),
        ({"evaluate": lambda train, seed: 0.5}, "inconclusive", "no difference"),
        (
            {"evaluate": lambda train, seed: 0.1 * seed + len(train) / 3, "control": "none"},
            "inconclusive",
            "no variance to judge by",
        ),
        (
            {"evaluate": lambda train, seed: train.df().y.mean() + len(train)},
            "inconclusive",
            "beats the control, but not keeping the rows",
        ),
    ],
)
def test_verdict_rules(ablate, options, verdict, why):
    asked = {"checks": {"c": "y > -1"}, "control": "size_matched", "repeats": 4}
    (row,) = ablate(**asked | options).effects
    assert (row["verdict"], row["why"]) == (verdict, why)


@pytest.mark.parametrize("metric", ["wape", "val_loss", "auc", "score"])
def test_the_direction_of_another_metric_is_asked_for_before_training(ablate, recorder, metric):
    with refused("ambiguous", f"'{metric}'.*`higher_is_better`"):
        ablate(checks=CHECKS, metric=metric, higher_is_better=None)
    assert recorder.calls == []


@pytest.mark.parametrize("returned", [0.5, {"wape": 0.5}])
def test_a_metric_that_only_the_evaluator_names_costs_one_saved_evaluation(ablate, returned):
    asked = {"checks": CHECKS, "evaluate": lambda train, seed: returned}
    assert ablate(**asked, higher_is_better=None, check_determinism=True).is_deterministic
    with refused("ambiguous", "`higher_is_better`"):
        ablate(**asked, higher_is_better=None)
    result = ablate(**asked, higher_is_better=False)
    assert (result.reused, result.higher_is_better) == (1, False)


def least_squares_losses(noise, *, planted):
    """Losses by seed of the full table, without the first 15 rows, then without random sets."""
    random = np.random.default_rng(0)
    rows = random.normal(size=(600, 3))
    outcomes = rows @ [1.0, 0.7, 0.4] + random.normal(size=600)
    outcomes[:15] = np.where(planted, -3 * outcomes[:15], outcomes[:15])
    removals = [[], range(15), *(random.choice(300, 15, replace=False) for _ in range(400))]
    losses = np.empty((len(removals), 30))
    for at, removed in enumerate(removals):
        kept = np.delete(np.arange(300), list(removed))
        for seed in range(30 if noise else 1):
            used = kept[np.random.default_rng(seed).random(len(kept)) >= noise]
            weights = np.linalg.solve(rows[used].T @ rows[used], rows[used].T @ outcomes[used])
            losses[at, seed:] = np.mean((rows[300:] @ weights - outcomes[300:]) ** 2) ** 0.5
    return losses


def verdict_rate(losses, repeats, compare, variant=None):
    random, found = np.random.default_rng(1), []
    for _ in range(1_000):
        seeds = random.permutation(30)[:repeats]
        own, *others = 2 + random.permutation(len(losses) - 2)[: repeats + 1]
        samples = (Sample(losses[rows, seeds]) for rows in (variant or own, others, 0))
        found.append(compare(*samples, 0.95).p < 0.05)
    return np.mean(found)


@pytest.mark.parametrize(("noise", "power"), [(0, 0.9), (0.02, 0.9), (0.1, 0.6)])
def test_a_placebo_rarely_gets_a_verdict_and_planted_errors_do(noise, power):
    """The learner fits on a seeded sample that leaves out the share `noise` of the rows."""
    placebo = least_squares_losses(noise, planted=False)
    for repeats in (3, 5, 30):
        assert verdict_rate(placebo, repeats, against_control) <= 0.08
    assert verdict_rate(placebo, 5, against_base) <= 0.08
    planted = least_squares_losses(noise, planted=True)
    assert verdict_rate(planted, 10, against_control, variant=1) >= power


@pytest.mark.parametrize("noise", [0, 0.02])
def test_placebo_ablations_from_end_to_end(ablate, noise):
    """Sizes differ, so that the checks do not all share one control."""

    def evaluate(train, seed):
        ((mean, ids),) = train.aggregate("avg(y), sum(id)").fetchall()
        return round(mean, 12) + noise * np.random.default_rng([seed, ids]).normal()

    verdicts = [
        row["verdict"]
        for seed in range(0, 60, 3)
        for row in ablate(
            checks={str(n): f"substr(md5(id || '{seed}-{n}'), 1, 1) >= '{n}'" for n in range(1, 4)},
            variants=["drop_each"],
            evaluate=evaluate,
            control="size_matched",
            deterministic=not noise,
            adjust="none",
            repeats=3,
            seed=seed,
        ).effects
    ]
    assert len(verdicts) == 60
    assert verdicts.count("inconclusive") >= 0.92 * 60
