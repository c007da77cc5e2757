import csv
import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import put, refused, value_of

import trustsql
from trustsql import TrustWarning

ASKED = {"checks": {"low": "y < 1", "adult": "age >= 18"}, "control": "size_matched", "repeats": 3}


def figures(result):
    return [row | {"ablation_id": None} for row in result.effects]


def test_plan_counts_the_evaluations_and_trains_nothing(lab, ablate, recorder):
    plan = ablate(**ASKED, plan=True)
    assert recorder.calls == []
    assert value_of(lab, "select count(*) from trust.audit") == 0
    result = ablate(**ASKED)
    assert plan.evaluations == len(recorder.calls) == sum(v["evaluations"] for v in plan.variants)
    assert [v["rows_removed"] for v in plan.variants[1:]] == [
        row["rows_removed"] for row in result.effects
    ]
    assert (plan.saved, ablate(**ASKED, plan=True).saved) == (0, 21)


def test_only_what_is_new_is_evaluated(ablate, recorder):
    ablate(**ASKED, variants=["drop_each"])
    assert ablate(**ASKED).reused == 15
    assert len(recorder.calls) == 21
    assert ablate(**ASKED, evaluate_version="1").reused == 21
    assert ablate(**ASKED, seed=1).reused == 14
    assert ablate(**ASKED, evaluate_version=2).reused == 0
    assert ablate(**ASKED, source="select * replace (y + 1e-9 as y) from people").reused == 0


def test_without_a_version_other_code_or_constants_are_not_confused(ablate):
    def scaled(factor):
        calls = 0

        def evaluate(train, seed):
            nonlocal calls
            calls += 1
            return factor * len(train)

        return evaluate

    asked, twice = {"checks": {"low": "y < 1"}, "evaluate_version": None}, scaled(2)
    evaluators = (twice, scaled(3), lambda train, seed: 7)
    assert [ablate(**asked, evaluate=each).full_mean for each in evaluators] == [400, 600, 7]
    with pytest.warns(TrustWarning, match="Reused 2 saved evaluations"):
        ablate(**asked, evaluate=twice)


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [
        (lambda: 1 / 0, "user_code_failed", "ZeroDivisionError: division by zero"),
        (lambda: float("nan"), "invalid_value", "nan, which is not a finite number"),
        (lambda: None, "invalid_value", "None, which is not a finite number"),
        (lambda: {"score": np.inf}, "invalid_value", "inf, which is not a finite number"),
    ],
)
def test_a_failure_is_named_and_finished_evaluations_are_kept(lab, ablate, fault, code, message):
    def evaluate(train, seed, variant):
        return fault() if (variant, seed) == ("low", 1) else train.df().y.mean()

    with refused(code, f"'low' with seed 1 failed.*{message}. 4 of 21"):
        ablate(**ASKED, evaluate=evaluate)
    assert value_of(lab, "select count(*) from trust.ablations") == 0
    assert value_of(lab, "select count(*) from duckdb_tables() where temporary") == 0
    assert ablate(**ASKED).reused == 4


def test_named_scores_need_a_metric(ablate):
    def evaluate(train, seed):
        return {"rows": len(train), "top": train.max("y").fetchall()[0][0]}

    with refused("ambiguous", "Say which decides with `metric`"):
        ablate(**ASKED, evaluate=evaluate)
    with refused("not_found", "Did you mean 'rows'"):
        ablate(**ASKED, evaluate=evaluate, metric="row")
    assert ablate(**ASKED, evaluate=evaluate, metric="rows").full_mean == 200
    with refused("invalid_argument", r"must take \(train, seed\)"):
        ablate(**ASKED, evaluate=lambda train: 1)


def test_an_evaluator_may_use_the_warehouse(lab, ablate):
    def evaluate(train, seed):
        return len(train) / lab.connection.execute("select count(*) from people").fetchone()[0]

    assert ablate(**ASKED, evaluate=evaluate).full_mean == 1
    with refused("unsupported", "Pass jobs=1"):
        ablate(**ASKED, evaluate=evaluate, evaluate_version=2, jobs=2)


KILLED = """
import os, signal, sys, trustsql

def evaluate(train, seed, variant):
    with open("calls.txt", "a+") as log:
        log.seek(0)
        if len(log.readlines()) == 10 and sys.argv[1] == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        print(variant, seed, file=log)
    return train.df().y.mean()

trustsql.connect("test.duckdb").ablate("study", source="people", evaluate=evaluate, **{asked})
"""


def test_a_killed_run_resumes_without_repeating_an_evaluation(ablate, people):
    with trustsql.connect("test.duckdb") as warehouse:
        put(warehouse, "people", people)
    Path("job.py").write_text(KILLED.format(asked=ASKED | {"higher_is_better": True}))
    assert subprocess.run([sys.executable, "job.py", "kill"]).returncode == -signal.SIGKILL
    subprocess.run([sys.executable, "job.py", "finish"], check=True, capture_output=True)
    calls = Path("calls.txt").read_text().splitlines()
    assert len(calls) == len(set(calls)) == 21
    with trustsql.connect("test.duckdb") as warehouse:
        assert value_of(warehouse, "select reused from trust.ablations") == 10
        resumed = warehouse.sql("select variant, p_value from trust.ablation_effects").fetchall()
    assert resumed == [(row["variant"], row["p_value"]) for row in ablate(**ASKED).effects]


def test_processes_give_the_same_results_even_with_a_global_seed(lab, ablate):
    def evaluate(train, seed, variant):
        np.random.seed(seed)
        if (variant, seed) == ("drop_all", 2) and Path("broken").exists():
            raise ValueError("no")
        return train.df().y.sample(100).mean()

    in_series = ablate(**ASKED, evaluate=evaluate)
    Path("broken").touch()
    with refused("user_code_failed", r"'drop_all' with seed 2 failed. ValueError: no"):
        ablate(**ASKED, evaluate=evaluate, evaluate_version=2, jobs=2)
    Path("broken").unlink()
    resumed = ablate(**ASKED, evaluate=evaluate, evaluate_version=2)
    assert resumed.reused >= 17
    assert figures(resumed) == figures(in_series)


def test_check_determinism(ablate, recorder):
    assert ablate(check_determinism=True, seed=3).is_deterministic
    assert [(variant, seed) for variant, seed, _ in recorder.calls] == [("full", 3)] * 2
    draws = iter([1, 2])
    with pytest.warns(TrustWarning, match="two answers"):
        result = ablate(check_determinism=True, evaluate=lambda train, seed: next(draws))
    assert (result.first, result.second, result.is_deterministic) == (1, 2, False)


def test_an_evaluator_that_ignores_its_seed_trains_a_fixed_variant_once(ablate, recorder):
    once = ablate(**ASKED, deterministic=True)
    assert len(recorder.tables("low")) == 1
    assert figures(once) == figures(ablate(**ASKED))
    with refused("invalid_argument", "two seeds scored the full table differently"):
        ablate(**ASKED, deterministic=True, evaluate=lambda train, seed: seed, evaluate_version=2)


def exported_results(ablate, **options):
    ablate(**ASKED, **options, export="out")
    return pd.DataFrame(
        {
            "evaluation_id": each["evaluation_id"],
            "score": pd.read_parquet(Path("out") / each["file"]).y.mean(),
        }
        for each in json.loads(Path("out/manifest.json").read_text())["evaluations"]
    )


def test_export_then_load_gives_the_table_of_a_local_run(lab, ablate):
    repair = {"repair": {"check": "low", "column": "y", "sql": "1"}}
    variants = ["drop_each", "shapley", repair, {"inject": {"kind": "duplicate"}}]
    scores = exported_results(ablate, variants=variants).set_index("evaluation_id").score
    with Path("out/results.csv").open() as template:
        rows = [row | {"score": scores[row["evaluation_id"]]} for row in csv.DictReader(template)]
    pd.DataFrame(rows).to_csv("out/results.csv", index=False)
    loaded = ablate(**ASKED, variants=variants, load_results="out")
    assert figures(loaded) == figures(ablate(**ASKED, variants=variants))
    events = lab.sql("select event from trust.audit order by logged_at").fetchall()
    assert events == [("ml.ablate.export",), ("ml.ablate",), ("ml.ablate",)]


def test_missing_foreign_and_conflicting_results_are_named(lab, ablate):
    results = exported_results(ablate)
    first = results.evaluation_id[0]
    for loaded, options, code, message in [
        (
            results[1:],
            {},
            "invalid_value",
            rf"missing for 1 evaluation: '{first} \(full, seed 0\)'",
        ),
        ("out", {}, "invalid_value", "missing for 21 evaluations"),
        (results, {"seed": 1}, "invalid_value", f"7 rows of another plan: '{first}'"),
        (pd.concat([results, results[:1].assign(score=9)]), {}, "ambiguous", f"'{first}' twice"),
        (results.assign(score="high"), {}, "invalid_value", "not a finite number"),
        (results[["evaluation_id"]], {}, "missing_column", "no metric"),
        (
            results.rename(columns={"score": "wape"}),
            {"higher_is_better": None},
            "ambiguous",
            "direction",
        ),
    ]:
        with refused(code, message):
            ablate(**ASKED, **options, load_results=loaded)
    with refused("already_exists", "not an empty folder"):
        ablate(**ASKED, export="out")
    assert value_of(lab, "select count(*) from trust.audit") == 1
