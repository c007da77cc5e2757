"""The part of `evaluate` that is about grades."""

from collections.abc import Iterator, Sequence

from trustsql.catalog.grades import DECILES, GradedBy, last_graded_by
from trustsql.catalog.runs import Run, read_scoring_run
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError
from trustsql.metrics.cases import Cases
from trustsql.metrics.performance.assessment import IMMATURE, NOT_COMPARABLE, Assessment
from trustsql.metrics.performance.decay import FEWEST_ROWS
from trustsql.metrics.performance.grades import grade_rows, rank_grades
from trustsql.metrics.performance.grading import Grading, read_graded_by, read_grading
from trustsql.metrics.performance.migration import GradedRun, migration
from trustsql.results import Row
from trustsql.sources.opening import open_run
from trustsql.sources.relation import Relation

Grades = str | float | Sequence[float]


def choose_grades(
    engine: Engine,
    run: Run,
    version: Version,
    scored: Relation,
    given: Grades | None,
    *,
    is_routine: bool,
) -> tuple[GradedBy, list[str]]:
    """How to grade, and any notes. A routine job keeps to the grades that were last asked for."""
    if given is not None or not version.target.takes_threshold:
        return read_graded_by(version, scored, given), []
    last = last_graded_by(engine, run)
    if last == DECILES or (
        is_routine and (last.grade_column is None or scored.find(last.grade_column))
    ):
        return last, []
    before = f"'{last.grade_column}'" if last.grade_column else last.grade_cuts
    return DECILES, [f"The grades are now the baseline's deciles. Before, `grades` was {before}."]


def graded(
    version: Version, grading: Grading | None, parts: Sequence[Assessment]
) -> Iterator[tuple[Assessment, list[Row]]]:
    """Each part with its grades. The first is the whole run, which puts them in order."""
    ranks = rank_grades(parts[0].quality.grades)
    for part in parts:
        rows = grading and grade_rows(
            part.quality.grades,
            grading,
            ranks,
            has_probabilities=version.target.has_probabilities,
            is_weighted=part.quality.is_weighted,
            withheld=part.status if part.status in {IMMATURE, NOT_COMPARABLE} else None,
        )
        yield part, rows or []


def grade_notes(version: Version, grading: Grading | None, whole: Assessment) -> Iterator[str]:
    row_count = whole.quality.row_count
    if not (version.target.takes_threshold and row_count):
        return
    if grading is None:
        yield f"{version} has no baseline to take deciles from. Pass `grades` to test by grade."
    if row_count < FEWEST_ROWS:
        yield (
            f"The tests by grade, gains and Gini's interval need {FEWEST_ROWS} outcomes, and there"
            f" are {row_count}."
        )
    elif "gini" not in whole.quality.intervals:
        yield "Gini has no interval: that takes 5 outcomes of each class, whose scores overlap."


def migration_from(
    engine: Engine,
    from_run: int,
    run: Run,
    version: Version,
    scored: Relation,
    grading: Grading | None,
    keys: Sequence[str],
    holdout: Cases | None,
) -> list[Row]:
    if grading is None:
        raise UsageError(f"{version} has no baseline to take deciles from. Pass `grades`.")
    if from_run == run.run_id:
        raise UsageError(f"`from_run` is {from_run}, the run that is evaluated. Name another.")
    earlier = read_scoring_run(engine, run.model, from_run)
    other = read_version(engine, run.model, earlier.version)
    if other.version != version.version and not _share_grades(other, version, grading.graded_by):
        raise TrustError(
            f"Run {from_run} is of version {other.version} and run {run.run_id} of version"
            f" {version.version}, whose grades differ. Name a run of the same version or, if both"
            " have the same kind of score for the same class, give `grades`.",
            code="ambiguous",
        )
    with open_run(engine, from_run) as rows:
        own = read_grading(engine, other, rows, grading.graded_by, holdout)
        assert own is not None
        later = GradedRun(run, version, scored, grading)
        return migration(engine, GradedRun(earlier, other, rows, own), later, keys)


def _share_grades(first: Version, second: Version, graded_by: GradedBy) -> bool:
    def kind_of_score(version: Version) -> tuple[object, ...]:
        target, score = version.target, version.external_score
        is_reversed = bool(score and score.lower_is_positive)
        return target.takes_threshold, target.positive_label, target.is_ranking, is_reversed

    return graded_by != DECILES and kind_of_score(first) == kind_of_score(second)
