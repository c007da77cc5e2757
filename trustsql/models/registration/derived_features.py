"""Registers a model that has derived features.

The usual registration sees them as columns of the source. Here they then get their expressions
back and, if they stand in for the user's own Python, are checked against the whole pipeline.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from trustsql.catalog.feature import Feature
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, listed
from trustsql.models.creation import REFERENCE_SAMPLE_ROWS
from trustsql.models.registration.artifacts import optional_module, read_file
from trustsql.models.registration.drafting import Draft, Request, make_draft
from trustsql.models.registration.original import cannot_run
from trustsql.models.registration.own_steps import OwnSteps, Remainder, has_own_steps, steps_of
from trustsql.models.registration.whole_pipeline import (
    WholePipeline,
    as_frame,
    require_whole_parity,
)
from trustsql.models.training.labelled_source import open_labelled
from trustsql.session import Session
from trustsql.sources.features.binding import bind, column_names, is_number_type, require_numbers
from trustsql.sources.features.derived import (
    read_derived,
    with_derivations,
    with_derived,
    without_derived,
)
from trustsql.sources.relation import Relation


def make_derived_draft(
    session: Session,
    stack: ExitStack,
    request: Request,
    artifact: Any,
    expressions: Mapping[str, str] | None,
    *,
    allow_pickle: bool,
) -> Draft:
    if not expressions:
        return make_draft(session, stack, request, artifact, allow_pickle=allow_pickle)
    engine, model = session.engine, artifact
    description = f"a {type(artifact).__name__} object"
    if isinstance(artifact, str | os.PathLike):
        path = Path(artifact).expanduser().absolute()
        model, description = read_file(path, allow_pickle=allow_pickle), str(path)
    source = stack.enter_context(open_labelled(engine, request.source, request.target))
    source.require([*request.keys, *filter(None, [request.weight])], "the model")
    stands_in = _is_stood_in_for(model, source, expressions)
    derived = _read(engine, source, expressions, request.target, may_replace=stands_in)
    request, whole, unmatched = replace(request, derived=derived), None, list[str]()
    if stands_in:
        if given := request.booster_options.given.keys() - {"categories", "sparse"}:
            raise TrustError(
                f"With {listed(sorted(given))}, the whole pipeline cannot be checked against"
                " `derived`. Register it without your own steps, as in `pipeline[1:]`.",
                code="unsupported",
            )
        whole, remainder = _take_apart(engine, model, source, request)
        model, unmatched = remainder.pipeline, remainder.unmatched
        request = replace(request, features=remainder.features)
    try:
        draft = make_draft(session, stack, request, model, allow_pickle=allow_pickle)
    except TrustError as error:
        absent = [name for name in unmatched if listed([name]) in str(error)]
        if error.code != "missing_column" or not absent:
            raise
        raise TrustError(
            f"The pipeline's own steps make {listed(absent)}, and nothing in `derived` has that"
            " name or gives the same values. Nothing was stored. Add or correct its expression.",
            code="parity_failed",
        ) from None

    reference = stack.enter_context(without_derived(engine, draft.reference, derived))
    holdout = draft.holdout and stack.enter_context(without_derived(engine, draft.holdout, derived))
    version = replace(
        draft.version,
        features=tuple(with_derivations(draft.version.features, derived)),
        source_fingerprint=engine.row(
            "engines/tables.fingerprint", table=source.table, columns=source.columns
        ),
        recipe=draft.version.recipe | {"artifact": description, "derived": dict(expressions)},
    )
    if whole:
        sample = _first_rows(engine, reference)
        version = require_whole_parity(engine, version, whole, draft.paired, reference, sample)
    if unused := expressions.keys() - {each.name for each in version.features}:
        raise UsageError(
            f"The model does not read {listed(sorted(unused))}, which is in `derived`. Leave it"
            " out, or give it the name of the model's column."
        )
    return replace(draft, version=version, reference=reference, holdout=holdout)


def _is_stood_in_for(model: Any, source: Relation, expressions: Mapping[str, str]) -> bool:
    """It is not if the pipeline's first step already takes the derived features as its input."""
    if not has_own_steps(model):
        return False
    taken = getattr(steps_of(model)[0][1], "feature_names_in_", ())
    return not all(name in taken and not source.find(name) for name in expressions)


def _read(
    engine: Engine,
    source: Relation,
    expressions: Mapping[str, str],
    target: str,
    *,
    may_replace: bool,
) -> list[Feature]:
    """An infinite value is refused, since the model may not have been given it as a missing one."""
    derived, numbers = [], []
    for each in read_derived(engine, source, expressions, target, may_replace=may_replace):
        assert each.derivation is not None
        derived.append(
            replace(each, derivation=replace(each.derivation, is_infinity_missing=False))
        )
        if is_number_type(each.derivation.sql_type):
            numbers.append(derived[-1])
    require_numbers(engine, source.table, bind(numbers, source, "the model"))
    return derived


def _first_rows(engine: Engine, rows: Relation) -> pa.Table:
    limit = REFERENCE_SAMPLE_ROWS
    query = engine.render("engines/tables.first_rows", table=rows.table, limit=limit)
    with engine.gathered(query, limit) as table:
        return engine.arrow(engine.render("engines/tables.select", table=table))


def _take_apart(
    engine: Engine, model: Any, source: Relation, request: Request
) -> tuple[WholePipeline, Remainder]:
    pandas = optional_module("pandas", "A pipeline with steps of your own")
    dtypes = request.source.dtypes if isinstance(request.source, pandas.DataFrame) else {}
    zones = {str(name): each.tz for name, each in dtypes.items() if getattr(each, "tz", None)}
    rows = _first_rows(engine, source)
    if not len(rows):
        raise TrustError(
            "The source has no rows. Give the rows that the model was fitted on.",
            code="not_enough_data",
        )
    with with_derived(engine, source, request.derived) as widened:
        computed = _first_rows(engine, widened).select([each.name for each in request.derived])
    columns = as_frame(rows.drop_columns(source.column(request.target)), zones)
    failure = None
    for inputs in _possible_inputs(model, source, request):
        for takes_matrix in (False, True):
            whole = WholePipeline(model, inputs, takes_matrix, zones, pandas)
            try:
                whole.outputs(rows.drop_null().slice(0, 1) or rows.slice(0, 1))
                own = OwnSteps(pandas, columns, as_frame(computed, {}))
                return whole, own.remove(model, whole.input(rows))
            except Exception as error:
                failure = failure or error
    raise cannot_run(failure) from failure


def _possible_inputs(model: Any, source: Relation, request: Request) -> list[dict[str, str]]:
    """The source's column for each of the pipeline's. The user's own class may not name them."""
    steps = [step for _, step in steps_of(model)]
    names = [*getattr(steps[0], "feature_names_in_", ())]
    stated: Sequence[str] = request.features or ()
    if set(stated) - set(names) and all(map(source.find, stated)):
        columns = source.require(stated, "the pipeline")
        return [dict(zip(names if len(names) == len(stated) else columns, columns, strict=True))]
    if names:
        return [dict(zip(names, source.require(names, "the pipeline"), strict=True))]
    later = next(
        (step.feature_names_in_ for step in steps if hasattr(step, "feature_names_in_")), ()
    )
    named = {name: column for name in later if (column := source.find(name))}
    read = {name: name for name in column_names(request.derived) if name not in named.values()}
    target, roles = (
        source.column(request.target),
        source.among([*request.keys, request.weight or ""]),
    )
    others = [name for name in source.columns if name != target]
    return [
        named | read,
        {name: name for name in others if name not in roles},
        {name: name for name in others},
    ]
