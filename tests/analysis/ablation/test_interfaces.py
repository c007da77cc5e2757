from pathlib import Path

import duckdb
import pandas as pd
import pytest
import yaml
from support import refused

import trustsql
from trustsql.analysis.ablation.results import interval_bars

SPEC = {
    "checks": {"known": "usage is not null", "young": {"sql": "age < $top", "params": {"top": 75}}},
    "variants": ["drop_each", {"drop_groups": {"column": "region", "values": ["west", None]}}],
    "repeats": 3,
    "parameters": {"max_iter": 3},
    "metric": "roc_auc",
}
CALL = """
call trust.ablate('churn', repeats := 3, parameters := {{'max_iter': 3}}, metric := 'roc_auc',
    checks := {{'known': 'usage is not null', 'young': {{'sql': 'age < $top', 'params': {{'top': 75}}}}}},
    variants := {variants} {more})
"""
GROUPS = "{'column': 'region', 'values': ['west', null]}"


def write_spec(**options):
    Path("spec.yml").write_text(yaml.safe_dump(options))


def test_every_interface_gives_the_same_table(shop_file, cli):
    write_spec(**SPEC | {"repeats": 9})
    shown = cli("ablate", "churn", "--spec", "spec.yml", "--repeats", 3, "--db", shop_file)
    assert shown.code == 0
    assert all(
        text in shown.out for text in ("region is null", "95% interval", "●", "training rows")
    )
    with trustsql.connect(shop_file) as shop:
        expected = [row | {"ablation_id": 0} for row in shop.ablate("churn", **SPEC).effects]
        for variants in (
            f"{{'drop_each': true, 'drop_groups': {GROUPS}}}",
            f"[{{'drop_each': true}}, {{'drop_groups': {GROUPS}}}]",
            f"['drop_each', to_json({{'drop_groups': {GROUPS}}})::varchar]",
            """'["drop_each", {"drop_groups": {"column": "region", "values": ["west", null]}}]'""",
        ):
            rows = shop.sql(CALL.format(variants=variants, more="")).records()
            assert [row | {"ablation_id": 0} for row in rows] == expected
    with duckdb.connect(shop_file, read_only=True) as plain:
        stored = plain.sql(
            "select model, variant, p_adjusted from trust.ablation_effects where ablation_id = 1"
        ).fetchall()
    assert stored == [("churn", row["variant"], row["p_adjusted"]) for row in expected]


def test_a_label_is_stored_from_every_interface(shop_file, cli):
    quick = {"checks": {"known": "usage is not null"}, "repeats": 1, "parameters": {"max_iter": 3}}
    write_spec(**quick, label="from the spec")
    command = ("ablate", "churn", "--spec", "spec.yml", "--db", shop_file)
    assert "Ablation 1 (from the spec) of 'churn'" in cli(*command).out
    assert cli(*command, "--label", "it's 2027", "--json").json["label"] == "it's 2027"
    with trustsql.connect(shop_file) as shop:
        shop.sql("call trust.ablate('churn', spec := 'spec.yml', label := 'called')").records()
        unlabelled = shop.ablate("churn", **quick)
        assert unlabelled.reused == unlabelled.evaluations
        with refused("invalid_argument", "`label`"):
            shop.ablate("churn", **quick, label=" ")
        labels = shop.sql("select label from trust.ablations order by ablation_id").fetchall()
    assert labels == [("from the spec",), ("it's 2027",), ("called",), (None,)]


def test_the_other_modes_work_from_the_command_line_and_call(shop_file, cli):
    write_spec(**SPEC)
    command = ("ablate", "churn", "--spec", "spec.yml", "--db", shop_file)
    assert "It needs 17 evaluations" in cli(*command, "--plan").out
    assert "is repeatable" in cli(*command, "--check-determinism").out
    assert cli(*command, "--export", "out", "--json").json["evaluations"] == 27
    results = pd.read_csv("out/results.csv")
    results.assign(roc_auc=results.row_count / 1e4).to_csv("done.csv", index=False)
    assert cli(*command, "--load-results", "done.csv", "--json").json["evaluations"] == 27
    with trustsql.connect(shop_file) as shop:

        def call(more):
            return shop.sql(f"call trust.ablate('churn', spec := 'spec.yml', {more})").records()

        assert call("plan := true")[0]["total_evaluations"] == 17
        assert call("check_determinism := true")[0]["is_deterministic"]
        assert call("export := 'again'")[0]["path"] == "again"
        assert call("load_results := 'done.csv'")[0]["ablation_id"] == 2


def test_a_spec_runs_no_code_unless_allowed(cli, people):
    people.to_csv("people.csv", index=False)
    Path("mine.py").write_text(
        "open('ran', 'w').close()\ndef evaluate(train, seed):\n    return len(train)\n"
    )
    asked = {"source": "people.csv", "checks": {"low": "y < 1"}, "evaluate": "mine.py:evaluate"}
    asked["higher_is_better"] = True
    for text, message in [
        (yaml.safe_dump(asked), "--allow-code"),
        (yaml.safe_dump(asked | {"allow_code": True}), "Only whoever runs it"),
        ("estimator: mine.py:evaluate", "--allow-code"),
        ("evaluate: !!python/name:os.getcwd ''", "not plain, valid YAML"),
        ("repeets: 3", "Did you mean 'repeats'"),
        ("repeats: many", "must be a whole number"),
        ("- drop_each", "must be a mapping"),
    ]:
        Path("spec.yml").write_text(text)
        refused = cli("ablate", "new", "--spec", "spec.yml")
        assert refused.code
        assert message in refused.err
    assert not Path("ran").exists()
    write_spec(**asked)
    assert (
        cli("ablate", "new", "--spec", "spec.yml", "--allow-code", "--json").json["full_mean"]
        == 200
    )


def test_the_example_plans_on_the_demos_loans(wh):
    root = Path(__file__).parents[3]
    wh.run(root / "sql/interfaces/demo/lending.sql")
    spec = root / "examples/ablation.yml"
    plan = wh.ablate("default_risk", spec=spec, source="loans", target="defaulted", plan=True)
    assert all(row["rows_removed"] or row["rows_changed"] for row in plan.variants[1:])
    assert len(plan.variants) == 9


@pytest.mark.parametrize(
    ("effects", "bars"),
    [
        ([(4, 2, 8), (-6, -8, 1)], ["········│·──●────", "──●─────┼─·······"]),
        ([(0, None, None)], ["●················"]),
    ],
)
def test_interval_bars_share_a_scale(effects, bars):
    names = ("effect", "effect_low", "effect_high")
    assert interval_bars([dict(zip(names, each, strict=True)) for each in effects]) == bars
