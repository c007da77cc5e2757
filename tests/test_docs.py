"""The manual's examples run, its generated pages are current, and its links lead somewhere.

Blocks marked `sql`, `sh` and `python` are run. Those marked `shell` or `py` need something that a
test lacks, such as a server or a cluster.
"""

import contextlib
import re
import runpy
import shutil
from types import SimpleNamespace

import pytest
from support import ROOT

import trustsql

DOCS = ROOT / "docs"
build = SimpleNamespace(**runpy.run_path(str(DOCS / "build.py")))

QUICK_RECIPE = """--algorithm boosted --parameters '{"max_iter": 60, "max_leaf_nodes": 6}'"""
FEWER_ROWS = """
delete from loans where loan_id > 'L-002000';
delete from applications where (loan_id[3:]::int - 1) % 1000 >= 100;
"""
# The words of each page's output that its prose relies on.
VERDICTS = {
    "tutorial.md": [
        "not confirmed",
        "holding",
        "shifted",
        "needs attention",
        "The model does badly on rows that are unlike the baseline's",
        "'broker'",
        "Retraining would help",
        "Version 2 is better than version 1",
        "not confirmed",
    ],
    "guides/decline-letters.md": ["Credit score is too low."],
    "guides/fairness.md": ["By 'age': review", "By 'housing': no flag"],
    "guides/nightly.md": [
        "(act): 'debt_ratio' has shifted",
        "Alert: decay, drift",
        "Acknowledged 1",
    ],
    "guides/outside-score.md": ["is taken as a ranking", "has shifted", "has decayed"],
    "guides/plain-sql.md": ["as the macro", "as a query for postgres", "Drift: stable"],
    "guides/validation.md": ["review", "Wrote the validation document"],
}


def blocks(text, languages):
    return re.findall(rf"^```({languages})\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def examples(page):
    return blocks(page.read_text(encoding="utf-8"), "sql|sh|python")


ON_OTHER_TABLES = {"tutorial", "fairness", "speed", "contributing", "architecture"}
TOPICS = [
    page
    for page in sorted(DOCS.glob("*.md"))
    if page.stem not in ON_OTHER_TABLES and examples(page)
]


@pytest.fixture(scope="module")
def starts(tmp_path_factory):
    """The database after the tutorial's first steps, with a quick model: whole, and cut down."""
    make_tables, train = build.START.strip().splitlines()
    whole, small = (tmp_path_factory.mktemp(name) / "demo.duckdb" for name in ("whole", "small"))
    with contextlib.chdir(whole.parent):
        build.run_commands(make_tables)
    with trustsql.connect(shutil.copy(whole, small)) as warehouse:
        warehouse.sql(FEWER_ROWS)
    for file in (whole, small):
        with contextlib.chdir(file.parent):
            build.run_commands(f"{train} {QUICK_RECIPE}")
    return SimpleNamespace(whole=whole, small=small)


@pytest.mark.parametrize("page", TOPICS, ids=lambda page: page.stem)
def test_examples_run_in_order(starts, page):
    assert "[the tutorial's first two steps](tutorial.md)" in page.read_text(encoding="utf-8")
    shutil.copy(starts.small, "demo.duckdb")
    variables = {}
    for language, code in examples(page):
        if language == "sh":
            assert build.run_commands(code), code
            continue
        with trustsql.connect("demo.duckdb") as warehouse:
            if language == "sql":
                warehouse.sql(code)
            else:
                variables["wh"] = warehouse
                exec(code, variables)


@pytest.mark.parametrize(
    "page", [DOCS / "tutorial.md", *sorted(DOCS.glob("guides/*.md"))], ids=lambda page: page.stem
)
def test_the_tutorial_and_the_guides_reach_their_verdicts(starts, page):
    if page.parent != DOCS:
        shutil.copy(starts.whole, "demo.duckdb")
    outputs = [output for _, output in blocks(build.with_output(page), "text")]
    assert all(output.strip() for output in outputs)
    rest = " ".join("".join(outputs).split())
    for words in VERDICTS[page.relative_to(DOCS).as_posix()]:
        assert words in rest
        rest = rest.partition(words)[2]


def test_the_commands_of_the_readme_run(shop):
    shop.sql("copy history to 'history.csv'; copy customers to 'customers.csv'")
    script = "".join(code for _, code in examples(ROOT / "README.md"))
    assert build.run_commands(script)


@pytest.mark.parametrize("name", build.REFERENCE)
def test_the_reference_is_current(name):
    written = (DOCS / "reference" / name).read_text(encoding="utf-8")
    assert written == build.REFERENCE[name](), "Run `make docs`."


def test_the_adult_example_gives_the_figures_that_it_shows(wh, real_data, tmp_path):
    for name in ("adult_train.csv", "adult_test.csv"):
        (tmp_path / name).symlink_to(real_data / name)
    (script,) = [code for _, code in examples(DOCS / "fairness.md")]
    page = (DOCS / "fairness.md").read_text(encoding="utf-8")
    for group in wh.sql(script).records():
        (row,) = re.findall(rf"^\| {group['group_value']} \|(.*)\|$", page, re.MULTILINE)
        rows, rate, ratio, status, *errors = (cell.strip() for cell in row.split("|"))
        assert (rows, status) == (f"{group['row_count']:,}", group["status"])
        found = [
            group[name]
            for name in ("selection_rate", "ratio", "false_positive_rate", "false_negative_rate")
        ]
        assert found == pytest.approx(list(map(float, [rate, ratio, *errors])), abs=0.06)


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)
    headings = re.findall(r"^#+ (.*)$", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def test_links():
    broken = []
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]:
        text = page.read_text(encoding="utf-8")
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name} links to {file}#{anchor}")
    assert broken == []
