"""Completes the cases of a predictor of more than two classes.

Its scored rows hold only the top probability, because keeping all of up to 200 would multiply their
size. The AUC, the Brier score and the log loss need them all, so the predictor gives them again.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from trustsql.catalog.version import Version
from trustsql.engines.engine import Engine, Workers
from trustsql.engines.functions import running
from trustsql.metrics.cases import Cases, read_cases
from trustsql.models.prediction import load_model, remote_job
from trustsql.sources.features.binding import bind
from trustsql.sources.relation import Relation
from trustsql.udfs.batches import all_outputs


@contextmanager
def complete_cases(engine: Engine, version: Version, scored: Relation) -> Iterator[Cases]:
    """The cases of any version's scored rows, with every class's probability."""
    target = version.target
    if not (version.predictor and target.task == "multiclass" and target.has_probabilities):
        yield read_cases(engine, version, scored)
        return
    bounds = bind(version.features, scored, version)
    with (
        running(partial(all_outputs, load_model(version))) as job,
        engine.on_workers(job, Workers(partial(remote_job, engine, version, None))),
    ):
        outputs = engine.render("models/predictions.all_outputs", bounds=bounds, job=job)
        yield read_cases(engine, version, scored, outputs)
