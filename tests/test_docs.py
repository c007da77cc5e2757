"""The manual's SQL runs, and its links lead somewhere."""

import re

import pytest
from support import ROOT

PAGES = [
    "interfaces",
    "training",
    "scoring",
    "drift",
    "outcomes",
    "thresholds",
    "jobs",
    "bi",
    "catalog",
    "assistant",
    "personal-data",
]


def examples(page):
    return re.findall(
        r"```sql\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8"), re.DOTALL
    )


@pytest.mark.parametrize("page", PAGES)
def test_examples_run(shop, page):
    results = [shop.sql(script) for script in examples(page)]
    assert results
    assert results[-1].columns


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
