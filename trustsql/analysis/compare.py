"""The `compare` operation."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace

from trustsql.analysis.compared_segments import SegmentComparer
from trustsql.analysis.comparison_result import ComparisonResult
from trustsql.analysis.run_outcomes import MOST_REMOTE_ROWS, labelled_run, sampled_note
from trustsql.catalog import audit
from trustsql.catalog.comparisons import Purpose, save_comparison
from trustsql.catalog.outcomes import read_outcomes
from trustsql.catalog.runs import read_scoring_run
from trustsql.catalog.stored_versions import find_model, read_version
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.metrics.metric_choice import default_metric, read_metric
from trustsql.metrics.paired import (
    SAME,
    NotComparableError,
    Pair,
    PairedDifference,
    Side,
)
from trustsql.metrics.swaps import count_shared, count_swaps
from trustsql.models.comparison import (
    metric_row,
    open_holdout,
    require_comparable,
    require_same_target,
    side_by_side,
    with_row_ids,
)
from trustsql.results import Result
from trustsql.session import Session
from trustsql.sources.features.binding import bind, label_columns, require_numbers, text_columns
from trustsql.sources.features.profiling import unknown_labels
from trustsql.sources.features.weights import check_weights
from trustsql.sources.opening import Source, open_source
from trustsql.sources.relation import Relation

_MANY_REPEATS = 1.5  # rows for each key


def compare(
    session: Session,
    model: str,
    version: int | None = None,
    against: int | None = None,
    *,
    source: Source | None = None,
    run: int | None = None,
    metric: str | None = None,
    segment: str | None = None,
) -> ComparisonResult:
    """Set two versions side by side on the same rows, without any that either was fitted on.

    Args:
        version: The version to judge. By default, the newest.
        against: The version to judge it against. By default, the one in production or, if that is
            `version`, the one before it.
        source: Rows with the target, and with both versions' features or scores.
        run: In place of `source`: a run, with its outcomes. By default, the latest scoring run or,
            until there is one and outcomes are set, the newer version's holdout.
        metric: Compare by this metric alone. By default, by all that both versions have.
        segment: Also compare within each value of this column.
    """
    engine, metric = session.engine, None if metric is None else read_metric(metric)
    if source is not None and run is not None:
        raise UsageError("Give `source` or `run`, not both.")
    first, second = _read_versions(engine, model, version, against)
    remarks = Result()
    try:
        require_comparable(first, second)
        with ExitStack() as stack:
            rows, run_id = _open_rows(stack, engine, first, second, source, run, remarks)
            found = compare_rows(
                session, first, second, rows, "compare", run_id, metric=metric, segment=segment
            )
    except NotComparableError as error:
        raise TrustError(
            f"{first} cannot be compared with version {second.version}: {error}", code=error.code
        ) from error
    found.notes[:0], found.warnings[:0] = remarks.notes, remarks.warnings
    with engine.transaction():
        found.comparison_id = save_comparison(session, found)
        audit.record(
            session,
            "ml.compare",
            model,
            comparison_id=found.comparison_id,
            version=first.version,
            against=second.version,
            run_id=run_id,
            metric=found.metrics[0]["metric"],
            verdict=found.verdict,
        )
    return found


def _read_versions(
    engine: Engine, model: str, version: int | None, against: int | None
) -> tuple[Version, Version]:
    production = find_model(engine, model)["production_version"]
    numbers = [row["version"] for row in read_view(engine, "versions", ["version"], model=model)]
    first = read_version(engine, model, numbers[-1] if version is None else version)
    if against is None and production not in {None, first.version}:
        against = production
    elif against is None:
        against = max((each for each in numbers if each < first.version), default=None)
    if against is None:
        way_out = "Pass `against`." if len(numbers) > 1 else "`train` or `register` another."
        raise UsageError(f"There is no earlier version to compare {first} with. {way_out}")
    if against == first.version:
        raise UsageError(f"`version` and `against` are both {against}. Name two versions.")
    return first, read_version(engine, model, against)


def _open_rows(
    stack: ExitStack,
    engine: Engine,
    first: Version,
    second: Version,
    source: Source | None,
    run_id: int | None,
    remarks: Result,
) -> tuple[Relation, int | None]:
    """The rows to compare on, and their run if they are one."""
    if source is not None:
        target = first.target.column
        as_text = text_columns([*first.features, *second.features])
        rows = stack.enter_context(
            open_source(engine, source, [*as_text, *label_columns(target, target.name)])
        )
        if rows.table.in_spark:
            if engine.count(rows.table) > MOST_REMOTE_ROWS:
                remarks.notes.append(sampled_note(rows))
            table = stack.enter_context(engine.gathered(rows.table, MOST_REMOTE_ROWS))
            rows = replace(rows, table=table, columns=engine.columns(table))
        _require_outcomes(engine, rows, first, second)
        return rows, None
    if run_id is None and not _has_run_and_outcomes(engine, first.model):
        newer = max(first, second, key=lambda each: each.version)
        if not newer.holdout_rows:
            raise NotComparableError(
                f"version {newer.version} has no holdout. Pass `source` or `run`.",
                code="not_enough_data",
            )
        return stack.enter_context(open_holdout(engine, newer)), None
    run = read_scoring_run(engine, first.model, run_id)
    own = read_version(engine, run.model, run.version)
    try:
        require_same_target(first, own)
    except NotComparableError as error:
        raise NotComparableError(
            f"run {run.run_id} is of version {own.version}, whose outcomes are of another target."
            " Pass another `run`, or a `source`."
        ) from error
    labelled = stack.enter_context(labelled_run(engine, run, own))
    remarks.notes += labelled.notes
    remarks.warnings += labelled.warnings
    if labelled.is_censored:
        raise NotComparableError(
            f"in run {run.run_id}, the rows given some answer cannot have the event, which would"
            " favour the version that gave it. Say which rows can, with `observed_when` in"
            " `set_outcomes`."
        )
    if labelled.is_lopsided or labelled.outcomes.observed_when:
        remarks.warnings.append(
            f"Which rows have an outcome depends on how run {run.run_id} was decided. The metrics"
            " are of those rows alone, which tends to understate the version that chose them."
        )
    return labelled.rows, run.run_id


def _has_run_and_outcomes(engine: Engine, model: str) -> bool:
    runs = read_view(engine, "runs", model=model, status="succeeded")
    return read_outcomes(engine, model) is not None and any(row["kind"] != "drift" for row in runs)


def _require_outcomes(engine: Engine, rows: Relation, first: Version, second: Version) -> None:
    target = first.target
    column = rows.find(target.column.name)
    if column is None:
        raise TrustError(
            f"The source has no column '{target.column.name}', so it has no outcomes to compare by."
            " Join them in a SELECT, or pass a `run` whose outcomes are set.",
            code="missing_column",
        )
    if not target.labels:
        require_numbers(engine, rows.table, bind([target.column], rows, first))
        return
    ours, theirs = (
        unknown_labels(engine, rows.table, column, each.target.column) for each in (first, second)
    )
    if unknown := [label for label in ours if label in theirs]:
        raise TrustError(
            f"The source has labels that neither version knows: {listed(unknown)}. {first} knows"
            f" {listed(target.labels)}. Map them in a SELECT.",
            code="unknown_label",
        )


def compare_rows(
    session: Session,
    first: Version,
    second: Version,
    labelled: Relation,
    purpose: Purpose,
    run_id: int | None,
    *,
    metric: str | None = None,
    deciding: str | None = None,
    segment: str | None = None,
) -> ComparisonResult:
    """Measure a comparison, and store nothing. Each version decides by its own threshold.

    `metric` is measured alone. Without it all are, with `deciding` or the default first.
    """
    engine, newer = session.engine, max(first, second, key=lambda each: each.version)
    if segment is not None:
        labelled.column(segment)  # before the work of scoring
    notes = check_weights(engine, labelled, newer.weight, labelled.description)
    with (
        with_row_ids(engine, labelled) as rows,
        side_by_side(session, first, second, rows) as sides,
    ):
        scored_rows = count_shared(engine, *sides)
        fitted_rows = engine.count(rows.table) - scored_rows
        pair = Pair(engine, *sides)
        differences = [pair.difference(metric)] if metric else _by_all(pair, sides, deciding)
        comparer = SegmentComparer(engine, rows, sides, differences[0].metric)
        segments = [*([] if segment is None else comparer.segments(segment)), *comparer.groups()]
        swaps = count_swaps(engine, *sides)
        notes += _repeated_key_notes(engine, newer, rows)
    if fitted_rows:
        notes.append(f"Left out {counted(fitted_rows, 'row')} that either version was fitted on.")
    return ComparisonResult(
        model=first.model,
        version=first.version,
        against=second.version,
        purpose=purpose,
        run_id=run_id,
        source=labelled.description,
        threshold=first.threshold,
        against_threshold=second.threshold,
        scored_rows=scored_rows,
        fitted_rows=fitted_rows,
        verdict=differences[0].verdict,
        positive=first.target.positive_label,
        metrics=[*map(metric_row, differences)],
        segments=segments,
        swaps=swaps,
        notes=[*notes, *_notes(sides)],
        warnings=comparer.warnings,
    )


def _by_all(pair: Pair, sides: tuple[Side, Side], deciding: str | None) -> list[PairedDifference]:
    """The deciding metric's, then those of the others that can be measured."""
    first, second = sides
    found = [
        pair.difference(deciding or default_metric(first.version.target, second.version.target))
    ]
    for name in first.metrics:
        if name != found[0].metric:
            with suppress(NotComparableError):
                found.append(pair.difference(name))
    if found[0].verdict == SAME:  # versions that rank alike may still differ in calibration
        found.sort(key=lambda each: each.metric != "log_loss")
    return found


def _repeated_key_notes(engine: Engine, version: Version, rows: Relation) -> Iterator[str]:
    """Keys such as (customer, month) repeat a customer, so the time column is left out."""
    outcomes = read_outcomes(engine, version.model)
    times = rows.among([version.time_column or ""])
    wanted = version.keys or (outcomes.keys if outcomes else ())
    if keys := [key for key in rows.among(wanted) if key not in times]:
        repeats = engine.value("analysis/compare.rows_per_key", rows=rows.table, keys=keys)
        if repeats and repeats >= _MANY_REPEATS:
            yield (
                f"Each value of {listed(keys)} has {repeats:,.1f} rows on average. The intervals"
                " take rows to be independent, so they may be too narrow. To be safe, compare on"
                " one row for each."
            )


def _notes(sides: tuple[Side, Side]) -> Iterator[str]:
    if outside := [side.version.version for side in sides if side.version.predictor is None]:
        which = f"version {outside[0]} was" if len(outside) == 1 else "these versions were"
        yield (
            f"Nothing is known of the rows that {which} fitted on elsewhere, so leave those out"
            " yourself."
        )
    if undecided := [s for s in sides if s.version.target.labels and not s.has_decisions]:
        yield (
            f"There is no swap table: version {undecided[0].version.version} only ranks rows. Give"
            " it a threshold with `set_threshold`."
        )
    elif sides[0].threshold != sides[1].threshold:
        ours, theirs = (
            f"version {side.version.version} "
            + ("has none" if side.threshold is None else f"has {side.threshold:.6g}")
            for side in sides
        )
        yield f"Each version decides by its own threshold: {ours}, and {theirs}."
