"""One body of work, done on each engine. DuckDB's numbers are checked elsewhere."""

import warnings
from dataclasses import fields
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest
from sites import Site, assert_equal
from sklearn.ensemble import HistGradientBoostingClassifier

KEY, SPEND, USAGE, PLAN, DAY = "the id", "spend.total", "us`age ${x}", "pl\"an's", "select"
PLANS = ["ba\\sic", " BA\\SIC ", "it's", "${x}", "a`b", "Straße", "", None]


def people(rows, seed, first_id=0):
    random = np.random.default_rng(seed)
    spend = random.lognormal(15, 2, rows).round(2)  # on both sides of Java's 1.0E7
    usage, plan = random.normal(size=rows).round(3), random.integers(len(PLANS), size=rows)
    margin = np.log(spend) - 15 - usage + plan % 3 - 1 + random.logistic(size=rows)
    usage[random.random(rows) < 0.1] = np.nan
    return pa.table(
        {
            KEY: np.arange(first_id, first_id + rows),
            SPEND: spend,
            USAGE: pa.array(usage, mask=random.random(rows) < 0.1),
            PLAN: [PLANS[at] for at in plan],
            "age": [
                random.choice([str(age), "NA", None], p=[0.9, 0.05, 0.05])
                for age in random.integers(18, 80, rows)
            ],
            DAY: [f"{day}/0{1 + day % 2}/2024" for day in random.integers(1, 28, rows)],
            "churned": np.where(margin > 0, "yes", "no"),
            "tier": np.digitize(margin, [-1, 1]),
        }
    )


def events(batch):
    """Each outcome, after a wrong earlier one and before a wrong one that is past the horizon."""
    rows = []
    for person in batch.to_pylist()[20:]:
        day = datetime.strptime(person[DAY], "%d/%m/%Y").replace(tzinfo=UTC)
        wrong = "no" if person["churned"] == "yes" else "yes"
        for hours, label in [
            (24, wrong),
            (30 * 24 + 23, person["churned"].upper()),
            (31 * 24, wrong),
        ]:
            rows.append(
                {KEY: f" {person[KEY]}", "label": label, "at": day + timedelta(hours=hours)}
            )
    return pa.Table.from_pylist(rows)


def facts(result):
    return {each.name: getattr(result, each.name) for each in fields(result) if each.compare}


def work(site):
    wh, history, batch = site.wh, people(600, seed=1), people(240, seed=2, first_id=590)
    batch = pa.concat_tables([history[590:], batch[10:]])  # some of which the model was fitted on
    site.put("history", history)
    site.put("batch", batch)
    site.put("events", events(batch))

    options = {"algorithm": "boosted", "parameters": {"max_iter": 20, "max_leaf_nodes": 6}}
    yield (
        "train",
        facts(wh.train("m", "history", "churned", keys=[KEY], exclude=["tier"], **options)),
    )
    yield "features", site.view("features")

    codes = {
        name: {"code": f"R{at % 3}", "sentence": f"It's {at % 3}\\"}
        for at, name in enumerate([SPEND, USAGE, PLAN, "age"])
    }
    wh.set_reasons("m", toward="yes", codes=codes)
    yield "score", facts(wh.score("m", "batch", "scored", as_of=DAY))
    yield "scored rows", site.read("scored", KEY)
    yield "drift", facts(wh.drift("m", "batch", period="month", time_column=DAY, segment=PLAN))
    yield "bins", site.view("drift_bins")
    yield "explain", facts(wh.explain("m", key=600))

    wh.set_outcomes("m", "events", [KEY], "label", outcome_time="at", horizon="30 days")
    yield "evaluate", facts(wh.evaluate("m", period="month"))
    wh.set_fairness("m", [PLAN, "age"], "no")
    yield "fairness", facts(wh.fairness("m"))
    yield "proxies", facts(wh.proxies("m", PLAN, source="batch"))

    checks = {
        "small": f'"{SPEND}" / 2 < 1e7 or "us`age ${{x}}" is null',
        "new": f'"{KEY}" % 50 not in (select "{KEY}" % 50 from batch where "{KEY}" < 593)',
        "once": {"unique": ["age", PLAN], "order_by": f"{KEY} desc"},
    }
    yield "ablate", facts(wh.ablate("m", checks=checks, repeats=1, control="none"))
    yield "flags", sorted(site.view("ablation_flags"), key=str)

    # By the rows' own labels, so that a key's latest row and more than two classes are covered.
    frame = history.select([SPEND, USAGE]).to_pandas()
    model = HistGradientBoostingClassifier(max_iter=5).fit(frame, history["tier"].to_numpy())
    registered = facts(wh.register("tiers", model, "history", "tier", keys=[KEY]))
    yield (
        "register",
        [{name: row[name] for name in ("feature", "typical")} for row in registered["features"]],
    )
    yield (
        "register's drift",
        facts(wh.score("tiers", "batch", "tiers", as_of="2024-01-01", method="typical"))[
            "features"
        ],
    )
    wh.set_outcomes("tiers", "batch", [KEY], "tier", latest_by=SPEND)
    yield "three classes", facts(wh.evaluate("tiers"))


@pytest.fixture(scope="module")
def both(spark, tmp_path_factory):
    folder, found = tmp_path_factory.mktemp("both"), []
    for site in (Site(folder / "one.duckdb"), Site(folder / "many.duckdb", spark)):
        with site.wh, warnings.catch_warnings(action="ignore"):
            found.append(dict(work(site)))
    return *found, site


STEPS = [
    *("train", "features", "score", "scored rows", "drift", "bins", "explain", "evaluate"),
    *("fairness", "proxies", "ablate", "flags", "register", "register's drift", "three classes"),
]


@pytest.mark.parametrize("step", STEPS)
def test_both_engines_give_the_same(both, step):
    on_duckdb, on_spark, _ = both
    assert on_duckdb[step]
    assert_equal(on_spark[step], on_duckdb[step])


def test_the_work_is_worth_comparing(both):
    found = both[1]
    assert list(found) == STEPS
    assert 0 < found["evaluate"]["fitted_rows"] < found["evaluate"]["matched_rows"] < 240
    assert found["evaluate"]["metrics"][0]["value"] > 0.7
    assert {row["check_name"] for row in found["flags"]} == {"small", "new", "once"}
    assert {row["reason_1"] for row in found["scored rows"]} >= {SPEND, USAGE, PLAN}


@pytest.mark.parametrize(
    "mark",
    [
        "PERCENTILE_DISC",
        "trustsql_answer",
        "AS cumulative",
        "AS auc",
        "AS `selected_rows`",
        "AS passes",
    ],
)
def test_the_work_is_done_on_spark(both, mark):
    assert any(mark in statement for statement in both[2].on_spark())
