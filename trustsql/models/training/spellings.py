"""Decides whether values such as 'a' and 'A' are one category or two.

By default they are one. They are two if the user asks for exact values, or if a feature's
spellings go with different values of the target. For labels, nothing in the data can decide, so
the user is asked.
"""

import re
from collections.abc import Sequence
from typing import Literal
from unicodedata import normalize

import numpy as np

from trustsql.catalog.feature import Feature
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, listed
from trustsql.results import Row
from trustsql.sources.features.binding import bind, fetch_coded
from trustsql.sources.features.derived import with_derived
from trustsql.sources.features.profiling import keeping_apart, read_categories, with_categories
from trustsql.sources.relation import Relation

# How a column's spellings are compared. None leaves it to the rules above.
Matching = Literal["exact", "ignore_case"] | None

_SIGNIFICANCE = 0.001  # the chance, for each feature, of keeping mere spellings apart
_FEWEST_ROWS = 5  # of a spelling, for it to take part in the test


def read_matching(
    source: Relation, exact: Sequence[str], ignore_case: Sequence[str]
) -> dict[str, Matching]:
    """The user's choice for each column that is named in one of the two options."""
    as_written, merged = ({source.column(name) for name in own} for own in (exact, ignore_case))
    if both := as_written & merged:
        raise UsageError(f"{listed(sorted(both))} cannot be in both `exact` and `ignore_case`.")
    return {name: "exact" if name in as_written else "ignore_case" for name in as_written | merged}


def require_categories(matching: dict[str, Matching], columns: Sequence[Feature]) -> None:
    """Refuse an option that names a column on which it would have no effect."""
    for name in sorted(matching.keys() - {each.name for each in columns if each.kind != "number"}):
        raise UsageError(
            f"`{matching[name]}` names '{name}', which the model reads neither as categories nor as"
            " labels. Leave it out."
        )


def read_labels(
    engine: Engine, source: Relation, column: str, matching: Matching
) -> tuple[Feature, list[str]]:
    """The target with its labels listed, and a note if several spellings count as one label."""
    target, found = Feature(column, "category"), read_categories(engine, source.table, column)
    if matching == "exact":
        return keeping_apart(target, found, found), []
    for row in found:
        if matching is None and _could_differ(row):
            raise TrustError(
                f"The target '{column}' has the labels {_spellings(row)}, which could be one class"
                f" or several. Pass `train` exact='{column}' to keep them apart, or"
                f" ignore_case='{column}' to merge them. Or rename them in a SELECT.",
                code="ambiguous",
            )
    return with_categories(target, found), [
        f"{_spellings(row)} count as one label in '{column}'."
        for row in found
        if len(row["spellings"]) > 1
    ]


def categories_of(
    engine: Engine, rows: Relation, feature: Feature, like: Feature | None = None
) -> list[Row]:
    """`read_categories` for a feature, which may be a derived one."""
    with with_derived(engine, rows, [feature]) as widened:
        return read_categories(engine, widened.table, feature.name, like)


def list_categories(
    engine: Engine,
    fitted: Relation,
    features: Sequence[Feature],
    target: Feature,
    matching: dict[str, Matching],
    *,
    takes_options: bool = True,
) -> tuple[list[Feature], list[str]]:
    """The features with their categories listed, and notes on what was merged or kept apart.

    The notes name `exact` and `ignore_case` only if the operation `takes_options`.
    """
    to_merge = " To merge spellings all the same, list the column in `ignore_case`." * takes_options
    to_split = " To keep them apart, list the column in `exact`." * takes_options
    completed, merged, notes = [], [], []
    for feature in features:
        if feature.kind == "number":
            completed.append(feature)
            continue
        found, apart = categories_of(engine, fitted, feature), []
        if matching.get(feature.name) == "exact":
            apart = found
        elif feature.name not in matching:
            apart = _told_apart(engine, fitted, feature, target, found)
            if apart:
                notes.append(
                    f"{_spellings(apart[0])} are separate categories of '{feature.name}', because"
                    f" the target differs between them.{to_merge}"
                )
        if sum(len(row["spellings"]) > 1 for row in found) > len(apart):
            merged.append(feature.name)
        completed.append(keeping_apart(feature, found, apart))
    if merged:
        notes.append(
            f"Spellings of one value, such as Yes and yes, count as one category in"
            f" {listed(merged)}.{to_split}"
        )
    return completed, notes


def _spellings(category: Row) -> str:
    return listed(each["category"] for each in category["spellings"])


def _could_differ(category: Row) -> bool:
    """Whether a category's spellings could mean different things.

    Those of yes, no and a whole number cannot, and nor can texts that look the same.
    """
    if len(category["spellings"]) == 1 or re.fullmatch(r"-?\d+", category["match_key"]):
        return False
    texts = (each["category"].replace("\xa0", " ") for each in category["spellings"])
    return len({normalize("NFC", text) for text in texts}) > 1


def _told_apart(
    engine: Engine, fitted: Relation, feature: Feature, target: Feature, found: Sequence[Row]
) -> list[Row]:
    """The categories whose spellings go with different values of the target, beyond chance."""
    tested = [row for row in found if _could_differ(row) and len(_frequent(row)) > 1]
    if not tested:
        return []
    separate = keeping_apart(feature, tested, tested)
    coded = fetch_coded(engine, fitted.table, bind([separate, target], fitted, "training"))
    codes, outcomes = coded[np.argsort(coded[:, 0])].T
    ends = np.searchsorted(codes, np.arange(1, len(separate.categories) + 1))
    samples = dict(zip(separate.categories, np.split(outcomes, ends), strict=False))
    return [
        row
        for row in tested
        if _p_value([samples[text] for text in _frequent(row)], target)
        < _SIGNIFICANCE / len(tested)
    ]


def _frequent(category: Row) -> list[str]:
    return [each["category"] for each in category["spellings"] if each["row_count"] >= _FEWEST_ROWS]


def _p_value(samples: Sequence[Floats], target: Feature) -> float:
    """Test that samples share a distribution: labels by a G-test, numbers by Kruskal-Wallis."""
    from scipy import stats  # slow to import

    values = np.unique(np.concatenate(samples))
    if len(values) == 1:
        return 1.0
    if target.kind == "number":
        return float(stats.kruskal(*samples).pvalue)
    counts = [np.bincount(np.searchsorted(values, own), minlength=len(values)) for own in samples]
    return float(stats.chi2_contingency(counts, lambda_="log-likelihood").pvalue)
