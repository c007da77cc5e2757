"""The manual's examples run, and its links lead somewhere."""

import re
import shlex

import pytest
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from support import ROOT

import trustsql

PAGES = [
    "interfaces",
    "training",
    "scoring",
    "reasons",
    "drift",
    "outcomes",
    "thresholds",
    "jobs",
    "bi",
    "catalog",
    "assistant",
    "personal-data",
    "explaining",
    "monitor",
    "weights",
    "derived",
    "moving",
    "export",
    "attached",
    "verdict",
    "compare",
    "diagnose",
    "validation",
]


def examples(page, language="sql"):
    return re.findall(
        rf"```{language}\n(.*?)```",
        (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"),
        re.DOTALL,
    )


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(shop, page):
    results = [shop.sql(script) for script in examples(page)]
    assert results
    assert results[-1].columns


@pytest.mark.parametrize("page", ["../README", "interfaces", "catalog", "bi", "moving"])
def test_commands_run(shop_file, cli, monkeypatch, page):
    with trustsql.connect(shop_file) as shop:
        shop.sql("copy history to 'history.csv'; copy customers to 'customers.csv'")
        shop.score("churn", "customers", "scored")
    if "README" not in page:  # which starts from nothing
        monkeypatch.setenv("TRUSTSQL_DB", str(shop_file))
    lines = "".join(examples(page, "sh")).splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("trustsql")]
    assert commands
    for _, *arguments in commands:
        finished = cli(*arguments)
        assert finished.code == 0, finished


@pytest.mark.parametrize(
    ("page", "event"),
    [("interfaces", "ml.score"), ("register", "ml.register"), ("ablation", "ml.ablate")],
)
def test_python_runs(shop, page, event):
    for name, condition in {"train": "id % 4 > 0", "test": "id % 4 = 0"}.items():
        shop.sql(f"create table {name} as from history where {condition}")
    shop.sql("create view fitted_rows as select age, calls, churned as Churn from train")
    shop.sql("create view test_rows as select age, calls, churned as Churn from test")
    rows = shop.connection.table("fitted_rows").df()
    columns = make_column_transformer(("passthrough", ["age", "calls"]))
    pipeline = make_pipeline(columns, LogisticRegression()).fit(rows[["age", "calls"]], rows.Churn)
    exec(examples(page, "python")[0], {"trustsql": trustsql, "wh": shop, "pipeline": pipeline})
    assert shop.sql(f"select count(*) from trust.audit where event = '{event}'").fetchone() == (1,)


def test_the_adult_example_gives_the_figures_that_it_shows(wh, real_data, tmp_path):
    for name in ("adult_train.csv", "adult_test.csv"):
        (tmp_path / name).symlink_to(real_data / name)
    (script,) = examples("fairness")
    page = (ROOT / "docs" / "fairness.md").read_text(encoding="utf-8")
    for group in wh.sql(script).records():
        (row,) = re.findall(rf"^\| {group['group_value']} \|(.*)\|$", page, re.MULTILINE)
        rows, rate, ratio, status, *errors = (cell.strip() for cell in row.split("|"))
        assert (rows, status) == (f"{group['row_count']:,}", group["status"])
        found = [
            group[name]
            for name in ("selection_rate", "ratio", "false_positive_rate", "false_negative_rate")
        ]
        assert found == pytest.approx(list(map(float, [rate, ratio, *errors])), abs=0.06)


def test_links():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for file, anchor in re.findall(
            r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
        ):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                headings = re.findall(
                    r"^#+ (.*)$", target.read_text(encoding="utf-8"), re.MULTILINE
                )
                assert anchor in [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ]
