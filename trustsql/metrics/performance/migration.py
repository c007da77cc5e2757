"""How the cases that two runs share moved between grades."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from trustsql.catalog.runs import Run
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, counted, listed
from trustsql.metrics.cases import Cases, read_cases
from trustsql.metrics.performance.grades import rank_grades
from trustsql.metrics.performance.grading import Grade, Grading
from trustsql.results import Row
from trustsql.sources.features.keys import key_pair
from trustsql.sources.features.times import read_time
from trustsql.sources.relation import Relation


class GradedRun(NamedTuple):
    run: Run
    version: Version
    rows: Relation
    grading: Grading


class _Side(NamedTuple):
    cases: Cases
    keys: list[Sql]
    grading: Grading
    as_of: Sql | None
    is_weighted: bool


def migration(
    engine: Engine, earlier: GradedRun, later: GradedRun, keys: Sequence[str]
) -> list[Row]:
    """A row for each pair of grades. A case that one run lacks has no grade on that side."""
    runs = f"runs {earlier.run.run_id} and {later.run.run_id}"
    # A key such as (customer, month) is never the same in two runs.
    times = [earlier.run.as_of_column, later.run.as_of_column, later.version.time_column]
    keys = [key for key in keys if name_key(key) not in {name_key(each or "") for each in times}]
    if not keys:
        raise TrustError(
            f"'{later.run.model}' has no keys, other than a time, to follow a case between {runs}."
            " Give `keys` to `set_outcomes`.",
            code="not_configured",
        )
    pairs = [key_pair(engine, key, earlier.rows, later.rows) for key in keys]
    cells = engine.rows(
        "metrics/grades.migration",
        earlier=_side(engine, earlier, [pair[0] for pair in pairs]),
        later=_side(engine, later, [pair[1] for pair in pairs]),
    )
    if conflicts := sum(cell["conflicts"] for cell in cells):
        raise TrustError(
            f"In {runs}, {counted(conflicts, 'value')} of {listed(keys)} had two grades at once."
            " Score one row for each, or name the column that dates the rows with `as_of`.",
            code="ambiguous",
        )
    followed = [cell for cell in cells if None not in (cell["from_grade"], cell["to_grade"])]
    if not followed:
        raise TrustError(
            f"No value of {listed(keys)} is in both {runs}, so nothing moved between grades. Name"
            " a run that scored the same cases.",
            code="no_matches",
        )
    totals = Counter[Grade]()
    for cell in followed:
        totals[cell["from_grade"]] += cell["weight"]
    ranks = rank_grades(_scores_by_grade(cells))
    rows = []
    for cell in cells:
        row: Row = {}
        for side in ("from", "to"):
            grade = cell[f"{side}_grade"]
            place = (None, None) if grade is None else later.grading.describe(grade, ranks[grade])
            row[f"{side}_position"], row[f"{side}_grade"] = place[:2]
        total = cell["to_grade"] is not None and totals[cell["from_grade"]]
        share = cell["weight"] / total if total else None
        rows.append(row | {"row_count": cell["row_count"], "share": share})
    return rows


def _side(engine: Engine, graded: GradedRun, keys: list[Sql]) -> _Side:
    run, version, rows, grading = graded
    as_of = read_time(engine, rows, rows.column(run.as_of_column)) if run.as_of_column else None
    is_weighted = bool(version.weight and rows.find(version.weight))
    return _Side(read_cases(engine, version, rows), keys, grading, as_of, is_weighted)


def _scores_by_grade(cells: Sequence[Row]) -> dict[Grade, Counter[str]]:
    sums = defaultdict[Grade, Counter[str]](Counter)
    for cell in cells:
        for side in ("from", "to"):
            if (grade := cell[f"{side}_grade"]) is not None:
                sums[grade].update(others=cell["row_count"], scores=cell[f"{side}_scores"])
    return sums


def grades_in(cells: Sequence[Row]) -> list[str]:
    """The grades of a migration, the least likely first."""
    places = {
        (cell[f"{side}_position"], cell[f"{side}_grade"])
        for cell in cells
        for side in ("from", "to")
    }
    return [grade for _, grade in sorted(places - {(None, None)})]


def describe_migration(cells: Sequence[Row]) -> str:
    moves = Counter[str]()
    for cell in cells:
        before, now = cell["from_position"], cell["to_position"]
        if before is None or now is None:
            moves["new" if before is None else "gone"] += cell["row_count"]
        else:
            moves["up" if now > before else "down" if now < before else "same"] += cell["row_count"]
    both = moves["same"] + moves["up"] + moves["down"]
    same, up, down = (moves[name] / max(1, both) for name in ("same", "up", "down"))
    return (
        f"Of {counted(both, 'case')} in both runs, {same:.1%} kept their grade, {up:.1%} moved to a"
        f" more likely one and {down:.1%} to a less likely one. The earlier run alone has"
        f" {moves['gone']:,}, and the later one {moves['new']:,}."
    )
