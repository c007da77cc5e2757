"""Scored rows in the form that metrics are computed from."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine, Workers
from trustsql.engines.functions import running
from trustsql.engines.quoting import Sql, TableName
from trustsql.models.prediction import load_model, remote_job
from trustsql.sources.features.binding import Bound, bind
from trustsql.sources.opening import open_in_place
from trustsql.sources.relation import Relation
from trustsql.udfs.batches import all_outputs

EVERY_ROW = Sql("true")


@contextmanager
def answer_columns(engine: Engine, version: Version, scored: Relation) -> Iterator[Sql]:
    """SQL for `predicted` and the probabilities.

    A scored table has only the top one of more than two classes, so the model gives them again.
    """
    target = version.target
    with ExitStack() as stack:
        job, bounds = None, list[Bound]()
        if target.task == "multiclass" and target.has_probabilities:
            bounds = bind(version.features, scored, version)
            job = stack.enter_context(running(partial(all_outputs, load_model(version))))
            workers = Workers(partial(remote_job, engine, version, None))
            stack.enter_context(engine.on_workers(job, workers))
        prediction = Bound(target.column, "prediction")
        yield engine.render(
            "metrics/cases.answer_columns",
            target=target,
            prediction=prediction,
            bounds=bounds,
            job=job,
        )


@contextmanager
def as_scored(
    engine: Engine, version: Version, answers: TableName, threshold: float | None = None
) -> Iterator[Relation]:
    """A table from `predictions`, such as a stored holdout, with a scored table's columns."""
    query = engine.render(
        "metrics/cases.holdout_as_scored",
        holdout=answers,
        target=version.target,
        threshold=threshold,
    )
    with open_in_place(engine, query, "the holdout") as scored:
        yield scored


@contextmanager
def own_cases(
    engine: Engine,
    version: Version,
    scored: Relation,
    condition: Sql = EVERY_ROW,
    segment: Sql | None = None,
) -> Iterator[TableName]:
    """The cases of scored rows that have the target among their columns."""
    (outcome,) = bind([version.target.column], scored, version)
    with answer_columns(engine, version, scored) as columns:
        query = engine.render(
            "metrics/cases.with_own_outcomes",
            scored=scored.table,
            target=version.target,
            outcome=outcome,
            answer_columns=columns,
            condition=condition,
            segment=segment,
        )
        with engine.temporary(query) as cases:
            yield cases
