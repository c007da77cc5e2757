"""Puts a two-class version's rows into grades: by cuts of the score, by a column, or in deciles."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from trustsql.catalog.feature import Feature
from trustsql.catalog.grades import DECILES, GradedBy
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql, identifier
from trustsql.errors import TrustError, UsageError
from trustsql.metrics.cases import Cases
from trustsql.sources.features.binding import bind
from trustsql.sources.features.number_bins import bin_numbers
from trustsql.sources.features.weights import weight_of
from trustsql.sources.relation import Relation

MAX_GRADES = 100
MISSING_GRADE = "(missing)"
_DECILES = 10
_GIVEN = "given_grade"

Grade = int | str  # a position from 1, or a column's value


@dataclass(frozen=True)
class Grading:
    """`expression` is a case's grade. It reads the score, or a column that the case must carry."""

    graded_by: GradedBy
    expression: Sql
    ranges: Sequence[str] = ()  # each grade's scores
    carried: Mapping[str, Sql] = field(default_factory=dict)

    def describe(self, grade: Grade, rank: int) -> tuple[int, str, str | None]:
        """A grade's position, name and scores. `rank` is its place by mean score, from 1."""
        if isinstance(grade, str):
            return rank, grade, None
        # With leading zeros, so that the names sort as the grades do.
        return grade, str(grade).zfill(len(str(len(self.ranges)))), self.ranges[grade - 1]


def read_graded_by(
    version: Version, scored: Relation, given: str | float | Sequence[float] | None
) -> GradedBy:
    """The option `grades`. On the command line, cuts are text too."""
    if given is None:
        return DECILES
    require_grades(version, "`grades`")
    if isinstance(given, str) and (column := scored.find(given)):
        return GradedBy(grade_column=column)
    parts = given.strip(" []").split(",") if isinstance(given, str) else given
    try:
        cuts = sorted(set(map(float, parts if isinstance(parts, Sequence) else [parts])))
    except (TypeError, ValueError):
        if isinstance(given, str) and "," not in given:
            scored.column(given)  # raises, with the closest name
        cuts = []
    if not 0 < len(cuts) < MAX_GRADES or not all(map(math.isfinite, cuts)):
        raise UsageError(
            f"`grades` must be a column, or 1 to {MAX_GRADES - 1} cuts of the score such as"
            f" [0.02, 0.05, 0.2], not {given!r:.80}."
        )
    if version.target.has_probabilities:
        if cuts[0] < 0 or cuts[-1] > 1 or set(cuts) <= {0, 1}:
            raise UsageError(
                f"The score of {version} is a probability, so the cuts in `grades` must be between"
                " 0 and 1. Write 5% as 0.05."
            )
        cuts = [cut for cut in cuts if 0 < cut < 1]  # the ends of the scale cut nothing
    return GradedBy(grade_cuts=cuts)


def require_grades(version: Version, option: str) -> None:
    if not version.target.takes_threshold:
        raise TrustError(
            f"{option} needs a score for one of two classes, and {version} gives none. To measure"
            " by a column's values, use `segment`.",
            code="unsupported",
        )


def read_grading(
    engine: Engine, version: Version, scored: Relation, graded_by: GradedBy, holdout: Cases | None
) -> Grading | None:
    """None if the version has no score to grade, or no baseline to take deciles from."""
    if not version.target.takes_threshold:
        return None
    if graded_by.grade_column is not None:
        return _by_column(engine, scored, graded_by.grade_column)
    is_reversed = bool(version.external_score and version.external_score.lower_is_positive)
    if graded_by.grade_cuts is not None:
        bins = Feature("score", "number", edges=tuple((cut, False) for cut in graded_by.grade_cuts))
        shown = bins
    elif version.baseline:
        bins = _in_deciles(engine, version, version.baseline.output, holdout)
        shown = replace(bins, edges=tuple((float(f"{at:.5g}"), is_in) for at, is_in in bins.edges))
        is_reversed &= version.target.is_ranking  # else these are the positive class's already
    else:
        return None
    edges, ranges = _in_doubles(bins), shown.bin_labels[:-1]
    if version.target.has_probabilities:
        ranges = [each.replace("(-inf", "[0").replace("inf)", "1]") for each in ranges]
    if is_reversed:  # a case's score is always higher for the positive class
        top = 0 if version.target.is_ranking else 1
        edges, ranges = [(top - at, not is_in) for at, is_in in edges[::-1]], ranges[::-1]
    return Grading(graded_by, engine.render("metrics/grades.by_score", edges=edges), ranges)


def _in_deciles(
    engine: Engine, version: Version, output: Feature, holdout: Cases | None
) -> Feature:
    """The bins of output drift are the deciles, unless `drift_bins` was changed."""
    if holdout is None or [inside for _, inside in output.edges] == [True] * (_DECILES - 1):
        return output
    rows = holdout.rows
    weight = weight_of(engine, rows, version.weight)
    return bin_numbers(engine, rows.table, bind([output], rows, version), weight, _DECILES)[0]


def _in_doubles(bins: Feature) -> list[tuple[float, bool]]:
    """Edges that part doubles as the bins part them once they are rounded to float32."""
    if not bins.is_float32:
        return list(bins.edges)
    return [
        ((at + float(np.nextafter(np.float32(at), np.float32(2 if is_in else -1)))) / 2, is_in)
        for at, is_in in bins.edges
    ]


def _by_column(engine: Engine, scored: Relation, name: str) -> Grading:
    column = scored.column(name)
    found = engine.value("metrics/grades.count_values", rows=scored.table, column=column)
    if found > MAX_GRADES:
        raise TrustError(
            f"'{column}' has {found:,} values, and there can be {MAX_GRADES} grades. Give `grades`"
            " a coarser column, or cuts of the score.",
            code="limit_exceeded",
        )
    expression = engine.render("metrics/grades.by_column", column=column, missing=MISSING_GRADE)
    return Grading(GradedBy(grade_column=column), identifier(_GIVEN), carried={_GIVEN: expression})
