"""Nothing that leaves the database names a small group, or lets its figures be worked out."""

import os
from collections import Counter
from pathlib import Path

import duckdb
import numpy as np
import pytest
from pages import Page, local_inbox, local_language_model
from support import customers, frame_of, put

from trustsql.catalog.glossary import aggregate_views
from trustsql.metrics.fairness.rates import compare_groups
from trustsql.monitoring.disclosure import Disclosure
from trustsql.monitoring.small_groups import withhold_small_groups

pytestmark = pytest.mark.filterwarnings("ignore::trustsql.TrustWarning")

RARE = "Tristan"


def published(warehouse):
    """Each published view, as a data frame."""
    warehouse.publish("bi.duckdb")
    with duckdb.connect("bi.duckdb", read_only=True) as copy:
        return {view: copy.sql(f"from trust.{view}").df() for view in aggregate_views()}


def report_of(warehouse):
    return Path(warehouse.report().output).read_text("utf-8")


def naming(views, name):
    return {view for view, frame in views.items() if name in frame.to_csv()}


@pytest.fixture
def lone(wh):
    """One person of the training rows, and one of the scored rows, has the region RARE."""
    history, batch = customers(400, 1), customers(600, 2, 1_000)
    history.loc[3, "region"] = batch.loc[7, "region"] = RARE
    put(wh, "history", history)
    put(wh, "batch", batch)
    options = {"keys": "id", "algorithm": "linear", "holdout": customers(200, 3, 5_000)}
    wh.train("churn", "history", "churned", **options)
    wh.set_fairness("churn", ["region"], "no")
    wh.set_outcomes("churn", "batch", "id", "churned")
    wh.score("churn", "select * exclude (churned) from batch", "scored")
    wh.evaluate("churn", segment="region")
    return wh


def test_a_group_of_one_is_not_named_or_described_anywhere(lone, monkeypatch):
    lone.drift("churn", "batch", segment="region")
    lone.explain_model("churn", methods="pdp,interactions", rows=100)
    lone.ablate("churn", variants={"drop_groups": "region"}, repeats=2, jobs=1)
    with local_language_model(monkeypatch) as assistant:
        lone.configure(assistant_models=["small"], min_group_rows=1)
        assistant.replies = [f"{RARE} has too little data.", "The groups are alike."]
        lone.narrate_fairness("churn")
        assert RARE in report_of(lone)
        assert naming(published(lone), RARE) >= {
            *("fairness", "fairness_history", "fairness_narratives", "drift_bins", "drift_slices"),
            *("evaluation_slices", "confusion_slices", "effects", "ablation_effects"),
        }
        lone.configure(model="churn", min_group_rows=10)
        assert RARE not in report_of(lone)
        assert naming(published(lone), RARE) == set()
        lone.narrate_fairness("churn")
    assert RARE not in str(assistant.requests[-1])
    assert "The groups are alike." in report_of(lone)
    lone.publish("folder")
    for file in Path("folder").iterdir():
        assert RARE not in duckdb.connect().read_parquet(os.fspath(file)).df().to_csv()


def test_the_totals_less_what_is_shown_leave_enough_rows(lone):
    views = published(lone)
    groups, measured = views["fairness"], frame_of(lone, "from trust.fairness")
    assert groups.row_count.sum() == 600
    exact = groups[groups.selected_rows.notna()]
    assert len(exact) == len(measured) - 2
    assert 600 - exact.row_count.sum() >= 10
    assert 600 - groups[groups.actual_positives.notna()].matched_rows.sum() >= 10
    assert exact.set_index("group_value").selection_rate.to_dict().items() <= (
        measured.set_index("group_value").selection_rate.to_dict().items()
    )
    gaps = views["fairness_gaps"]
    assert {*gaps.highest_group, *gaps.lowest_group} <= set(exact.group_value)
    assert views["confusion"].row_count.sum() - views["confusion_slices"].row_count.sum() >= 10
    slices = views["evaluation_slices"].query("metric == 'accuracy' and value.notna()")
    assert len(slices) == 4
    assert ["(withheld)", "\N{EN DASH}", "\N{EN DASH}", "1"] in [
        [row[0], *row[2:5]] for row in Page(report_of(lone)).rows("groups")
    ]


def test_a_run_of_one_row_shows_neither_its_decision_nor_its_outcome(lone):
    lone.score("churn", "select * exclude (churned) from batch where id = 1001", "single")
    lone.evaluate("churn")
    views = published(lone)
    for view in ("reason_counts", "confusion", "coverage", "drift_bins", "output_drift_bins"):
        assert set(views[view].run_id) == {1}, view
    for view in ("evaluations", "evaluation_history"):
        assert set(views[view].query("value.notna()").run_id) == {1}
    assert views["fairness"].query("run_id == 2").selection_rate.isna().all()
    assert "withheld" in Page(report_of(lone)).text("reasons")


def test_the_audit_trail_does_not_repeat_a_small_runs_psi(shop):
    shop.score("churn", "select * replace (calls + 6 as calls) from customers", "scored", reasons=0)
    events = "select count(*) from {} where details::varchar like '%psi\"%'"

    def events_with_psi():
        shown = Disclosure(shop.session.engine)
        return [shop.sql(events.format(shown.query(v))).fetchone()[0] for v in ("audit", "alerts")]

    assert events_with_psi() == [2, 1]
    shop.configure(model="churn", min_group_rows=601)
    assert events_with_psi() == [0, 0]


def test_an_alert_about_a_group_under_the_limit_does_not_name_it(shop, monkeypatch):
    shop.sql(f"update customers set region = '{RARE}', calls = 9 where id < 10035")
    shop.set_fairness("churn", ["region"], "no")
    shop.score("churn", "customers", "scored")
    assert "causes" in naming(published(shop), RARE)
    shop.configure(min_group_rows=40)
    views = published(shop)
    assert naming(views, RARE) == set()
    assert RARE not in report_of(shop)
    assert views["health"].fairness_status[0] == "review"
    assert "review" in set(views["fairness"].status)
    with local_inbox(monkeypatch) as inbox:
        shop.sweep()
    assert "By 'region': review" in str(inbox.messages)
    assert RARE not in str(inbox.messages)


def checked(sizes, random):
    """Groups as `fairness` measures them, with these numbers of rows and of outcomes."""
    counts = {}
    for at, (rows, matched) in enumerate(sizes):
        positives = int(random.binomial(matched, 0.4))
        counts[f"g{at}"] = Counter(
            row_count=rows,
            selected_rows=int(random.binomial(rows, 0.6)),
            matched_rows=matched,
            actual_positives=positives,
            false_positives=int(random.binomial(matched - positives, 0.2)),
            false_negatives=int(random.binomial(positives, 0.2)),
        )
    return [row | {"mae": None, "bias": None} for row in compare_groups(counts, 0.8)]


def test_what_subtraction_can_reach_is_never_a_few_rows():
    random = np.random.default_rng(0)
    for _ in range(500):
        sizes = random.choice([1, 3, 9, 10, 25, 200, 5_000], random.integers(1, 6)).tolist()
        sizes = [(rows, min(rows, int(random.choice([0, 2, 50, 5_000])))) for rows in sizes]
        shown = withhold_small_groups(checked(sizes, random), 10)
        assert sum(row["row_count"] for row in shown) == sum(rows for rows, _ in sizes)
        for at, size, figure in [
            (0, "row_count", "selected_rows"),
            (1, "matched_rows", "actual_positives"),
        ]:
            exact = [row[size] for row in shown if row[figure] is not None and row[size]]
            rest = sum(each[at] for each in sizes) - sum(exact)
            assert all(rows >= 10 for rows in exact)
            assert rest == 0 or rest >= 10 or not exact


def test_a_large_group_keeps_its_rates_rounded():
    groups = checked([(50_000, 50_000), (40_000, 40_000), (1, 1)], np.random.default_rng(1))
    shown = withhold_small_groups(groups, 10)
    (at,) = [at for at, row in enumerate(shown) if row["withheld"] == "rounded"]
    assert shown[at]["selection_rate"] == round(groups[at]["selection_rate"], 3)
    assert shown[at]["ratio"] == pytest.approx(groups[at]["ratio"], abs=1e-3)
    assert shown[at]["selected_rows"] is shown[at]["selection_rate_low"] is None
    assert shown[1 - at] == groups[1 - at] | {"withheld": None}


def test_every_published_view_that_names_groups_has_a_rule(wh):
    engine = wh.session.engine
    for view in aggregate_views():
        columns = wh.connection.sql(f"from trust.{view}").columns
        if {"group_value", "segment", "period", "highest_group"} & set(columns):
            words = str(Disclosure(engine).query(view)).split()
            assert len(words) > len(["(", "select", "*", "from", view, "as", "shown", ")"]), view
