"""Describes a score that is made elsewhere, from rows that hold it beside the target."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from trustsql.catalog.feature import Feature
from trustsql.catalog.settings import read_settings
from trustsql.catalog.version import ExternalScore, Target, Version
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.metrics.external_scores import (
    count_outside_0_and_1,
    kept_name,
    require_valid_scores,
    score_of,
    with_decisions,
)
from trustsql.metrics.thresholds import describe_rule, require_threshold
from trustsql.models.baseline import profile_output
from trustsql.models.creation import Measured, measured, require_weight
from trustsql.models.training.columns import Chosen, choose_features, kind_of, survey_column
from trustsql.models.training.labelled_source import open_labelled
from trustsql.models.training.spellings import list_categories
from trustsql.models.training.target import read_target, require_known_labels, target_feature
from trustsql.session import Session
from trustsql.sources.features.binding import (
    Label,
    bind,
    code_of,
    column_names,
    label_columns,
    require_numbers,
    text_columns,
)
from trustsql.sources.features.derived import read_derived, with_derived
from trustsql.sources.features.profiling import profile
from trustsql.sources.features.weights import weight_of
from trustsql.sources.opening import Source, open_source
from trustsql.sources.relation import Relation

_CRITICAL = 3.0  # standard errors by which an AUC must be below 0.5 for the score to be reversed


@dataclass(frozen=True, kw_only=True)
class ExternalRequest:
    model: str
    source: Source
    target: str
    score: Mapping[Any, str] | str
    lower_is_positive: bool
    threshold: float | None
    holdout: Source | None
    keys: Sequence[str]
    features: Sequence[str] | None
    positive: Label | None
    weight: str | None
    derived: Mapping[str, str] | None = None


def measure_external(session: Session, stack: ExitStack, request: ExternalRequest) -> Measured:
    """A draft of the version, measured on its holdout. Its tables last as long as `stack`."""
    engine = session.engine
    source = stack.enter_context(open_labelled(engine, request.source, request.target))
    target, score, notes = _read_target_and_score(engine, source, request)
    require_threshold(target, request.threshold)
    keys = [source.column(key) for key in request.keys]
    _refuse_added_names(keys, "key")
    weight = require_weight(engine, source, request.weight, target.column.name)
    chosen = _choose_features(engine, source, request, [*score.columns, *filter(None, [weight])])
    features, spelling_notes = list_categories(
        engine, source, chosen.features, target.column, {}, takes_options=False
    )
    bounds = bind(features, source, "the reference")
    bins = read_settings(engine, request.model).drift_bins
    profiled = profile(engine, source.table, bounds, weight_of(engine, source, weight), bins)
    draft = Version(
        model=request.model,
        algorithm="external score",
        target=target,
        features=tuple(profiled),
        weight=weight,
        threshold=request.threshold,
        external_score=score,
        source=source.description,
        source_fingerprint=engine.row(
            "engines/tables.fingerprint", table=source.table, columns=source.columns
        ),
        keys=keys,
        id_columns=chosen.id_columns,
        time_column=None,
        reference_rows=engine.count(source.table),
        recipe={"threshold": request.threshold, "has_chosen_features": request.features is None},
    )
    require_valid_scores(engine, draft, source, "the source")
    held = source
    if request.holdout is not None:
        texts = text_columns(features) + label_columns(target.column, target.column.name)
        held = stack.enter_context(open_source(engine, request.holdout, texts))
        require_known_labels(engine, held, target, "The holdout")
        require_valid_scores(engine, draft, held, "the holdout")
    most = read_settings(engine, request.model).train_rows
    holdout, holdout_notes = _labelled_rows(engine, stack, held, target, most)
    draft = replace(
        draft,
        recipe=draft.recipe | {"holdout": None if held is source else held.description},
        notes=[_describe(draft), *notes, *chosen.notes, *spelling_notes, *holdout_notes],
    )
    shuffled = engine.render("models/registration/rows.shuffled", source=source.table)
    reference = replace(source, table=stack.enter_context(engine.gathered(shuffled, most)))
    found = stack.enter_context(measured(session, draft, reference, holdout))
    _refuse_reversed(found)
    if engine.count(held.table) > engine.count(holdout.table):
        return _with_all_scores(engine, found, held, most)
    return found


def _with_all_scores(engine: Engine, found: Measured, held: Relation, most: int) -> Measured:
    """Take the reference for the score's drift from all rows, not only those with an outcome.

    Declined applicants have a score and no outcome. Without them, every later batch of the same
    population would seem to have shifted.
    """
    version = found.version
    assert version.baseline is not None
    with (
        engine.gathered(held.table, most) as table,
        with_decisions(engine, version, replace(held, table=table), version.threshold) as scored,
    ):
        baseline = replace(version.baseline, output=profile_output(engine, version, scored))
    return replace(found, version=replace(version, baseline=baseline))


def _refuse_added_names(columns: Sequence[str], role: str) -> None:
    if taken := [name for name in columns if kept_name(name) != name]:
        raise TrustError(
            f"A run adds columns named {listed(taken)}, so no {role} can have such a name."
            " Rename them in a SELECT.",
            code="duplicate_column",
        )


def _read_target_and_score(
    engine: Engine, source: Relation, request: ExternalRequest
) -> tuple[Target, ExternalScore, list[str]]:
    name, given = source.column(request.target), request.score
    survey = survey_column(engine, source, name)
    if not survey["valued_rows"]:
        raise TrustError(
            f"The source has no row with a value in '{name}'. Give rows whose outcome is known.",
            code="not_enough_data",
        )
    is_quantity = kind_of(survey, source.columns[name]) == "number" and survey["different"] > 2
    task = "regression" if is_quantity and isinstance(given, str) else "classification"
    # Labels such as 'AA' and 'Aa' are two classes if each has a score of its own.
    is_exact = not isinstance(given, str) and len({str(key).lower() for key in given}) < len(given)
    column, notes = target_feature(engine, source, name, task, "exact" if is_exact else None)
    target = read_target(engine, source, column, request.positive)
    if request.lower_is_positive and (target.task != "binary" or not isinstance(given, str)):
        raise UsageError("`lower_is_positive` is for one score of two classes. Leave it out.")
    if isinstance(given, str) and target.task == "multiclass":
        raise UsageError(
            f"'{name}' has the classes {listed(target.labels)}, so `score` must map each one to the"
            f' column of its probability, as in {{"{target.labels[0]}": "p_1", ...}}.'
        )
    columns = (
        [source.column(given)]
        if isinstance(given, str)
        else _by_label(engine, source, target, given)
    )
    if name in columns:
        raise UsageError(f"'{name}' is the target, so it cannot also be the `score`.")
    if target.task == "binary" and (outside := count_outside_0_and_1(engine, source, columns[0])):
        target = replace(target, has_probabilities=False, is_ranking=True)
        notes = [
            f"'{columns[0]}' is outside 0 to 1 in {counted(outside, 'row')}, so it is no"
            " probability, and its calibration is not measured.",
            *notes,
        ]
    return target, ExternalScore(tuple(columns), request.lower_is_positive), notes


def _by_label(
    engine: Engine, source: Relation, target: Target, given: Mapping[Any, str]
) -> list[str]:
    """Each label's column, in label order. Of two classes, only the positive one's is needed."""
    found = {
        int(code_of(engine, target.column, label, "A label in `score`")): source.column(str(column))
        for label, column in given.items()
    }
    wanted = range(len(target.labels)) if target.positive is None else [target.positive]
    if absent := [target.labels[at] for at in wanted if at not in found]:
        raise UsageError(f"`score` has no column for {listed(absent)}. Give one for each class.")
    if len(set(found.values())) < len(given):
        raise UsageError("`score` names a label or a column twice. Give each class its own column.")
    if len(found) > len(wanted):  # the other column is not kept, so it must say nothing more
        pair = bind([Feature(column, "number") for column in found.values()], source, "the model")
        if engine.row("metrics/cases.survey_scores", rows=source.table, scores=pair)[
            "not_adding_up"
        ]:
            raise TrustError(
                f"The probabilities {listed(found.values())} do not add up to 1. For two classes,"
                " pass only the positive one's column as `score`.",
                code="invalid_value",
            )
    return [found[at] for at in wanted]


def _choose_features(
    engine: Engine, source: Relation, request: ExternalRequest, other_roles: Sequence[str]
) -> Chosen:
    """The named features or, by default, the columns that `train` would learn from."""
    clashing = [name for name in source.columns if kept_name(name) != name]
    _refuse_added_names(source.among(request.features or ()), "feature")
    derived = read_derived(engine, source, request.derived, request.target)
    _refuse_added_names([each.name for each in derived], "feature")
    _refuse_added_names(column_names(derived), "feature")
    with with_derived(engine, source, derived) as widened:
        return choose_features(
            engine,
            widened,
            source.column(request.target),
            [source.column(key) for key in request.keys],
            None,
            request.features,
            [*other_roles, *clashing] if request.features is None else [],
            may_be_empty=True,
            derived=derived,
        )


def _labelled_rows(
    engine: Engine, stack: ExitStack, rows: Relation, target: Target, most: int
) -> tuple[Relation, list[str]]:
    """The rows that the baseline is measured on, in DuckDB, with notes on those left out."""
    (outcome,) = bind([target.column], rows, "the baseline")
    require_numbers(engine, rows.table, [outcome])
    query = engine.render("models/registration/rows.labelled", source=rows.table, target=outcome)
    labelled = stack.enter_context(engine.temporary(query))
    count, notes = engine.count(labelled), []
    if not count:
        raise TrustError(
            f"The holdout has no row with a value in '{outcome.column}'.", code="not_enough_data"
        )
    if unlabelled := engine.count(rows.table) - count:
        notes.append(
            f"The baseline leaves out {counted(unlabelled, 'row')} with no value in"
            f" '{outcome.column}'."
        )
    table = stack.enter_context(engine.gathered(labelled, most))
    if table != labelled and count > most:
        notes.append(f"The baseline is a sample of {most:,} rows, the `train_rows` setting.")
    return replace(rows, table=table), notes


def _describe(draft: Version) -> str:
    """How the score is read, since that was decided from its values."""
    target, score = draft.target, score_of(draft)
    column = listed(score.columns)
    if not target.labels:
        return f"{column} is taken as a prediction of '{target.column.name}'."
    if target.positive is None:
        return f"{column} are taken as the probabilities of {listed(target.labels)}."
    meaning = f"the probability of '{target.labels[target.positive ^ score.lower_is_positive]}'"
    if target.is_ranking:
        side = "lower" if score.lower_is_positive else "higher"
        meaning = f"a ranking, in which a {side} score points to '{target.positive_label}'"
    return f"{column} is taken as {meaning}. The version {describe_rule(draft, draft.threshold)}."


def _refuse_reversed(found: Measured) -> None:
    """A score that ranks clearly worse than chance has been read the wrong way round."""
    auc, sizes, version = found.quality.sums.auc, found.quality.sums.class_sizes, found.version
    if auc is None:
        return
    # The variance of the Mann-Whitney statistic, as a share, if the score told nothing.
    if 0.5 - auc > _CRITICAL * math.sqrt((sum(sizes) + 1) / (12 * math.prod(sizes))):
        score = score_of(version)
        way_out = "Leave out" if score.lower_is_positive else "Pass"
        raise TrustError(
            f"The score '{score.columns[0]}' is {'higher' if score.lower_is_positive else 'lower'}"
            f" for '{version.target.positive_label}' than for the other class (AUC"
            f" {auc:.3f}), so it would be read the wrong way round. {way_out}"
            " `lower_is_positive`, or name the other class as `positive`.",
            code="ambiguous",
        )
