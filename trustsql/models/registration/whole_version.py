"""Registers the version in a `.trust` file, once it is seen to answer here as it did there."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from trustsql.catalog.backgrounds import background_numbers, find_background
from trustsql.catalog.stored_versions import find_model, read_version
from trustsql.catalog.version import Version
from trustsql.catalog.version_tables import add_version, row_tables
from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import Sql
from trustsql.errors import TrustError, listed
from trustsql.metrics.metric_choice import require_metric
from trustsql.models.baseline import with_answers
from trustsql.models.creation import VersionResult, announce
from trustsql.models.export_version import describe_rows, held_rows
from trustsql.models.prediction import explainer, load_model, stored_model
from trustsql.models.version_file import damaged, read_types, unpacked
from trustsql.session import Session
from trustsql.sources.features.row_expressions import RowExpressions, empty_engine
from trustsql.sources.opening import open_in_place
from trustsql.udfs.general import GeneralModel

_REPLAYED_ROWS = 1_000


def register_whole_version(
    session: Session,
    model: str,
    file: Path,
    promote: bool | str | None,
    metric: str | None,
    *,
    allow_threshold_drop: bool,
) -> VersionResult:
    engine = session.engine
    with unpacked(engine, file) as (manifest, parts, file_hash), engine.transaction():
        origin = {"model": manifest["model"], "version": manifest["version"], "file": file_hash}
        with _refusing(file):
            version = read_version(engine, model, add_version(session, model, parts, origin))
            _check(session, file, version)
        require_metric(metric, version.target)
        notes = [
            f"It is '{manifest['model']}' version {manifest['version']} of another catalog, and"
            f" brings rows that `forget` now covers. {describe_rows(held_rows(engine, version))}"
        ]
        warnings = [*version.warnings, *_changes(engine, version), *_twins(engine, version)]
        return announce(
            session,
            replace(version, notes=notes, warnings=warnings),
            "ml.register",
            promote,
            metric,
            allow_threshold_drop=allow_threshold_drop,
            origin=origin,
        )


@contextmanager
def _refusing(file: Path) -> Iterator[None]:
    """A file whose hashes agree may still hold anything, and each library fails in its own way."""
    try:
        yield
    except TrustError as error:
        if error.code == "disk_full" or str(error).startswith(f"'{file}'"):
            raise
        cause = "one of its parts does not match its hash" if error.code == "damaged" else error
        code = "damaged" if error.code in {"sql_error", "invalid_argument"} else error.code
        raise TrustError(f"'{file}' cannot be registered: {cause}", code=code) from error
    except Exception as error:
        if isinstance(error, RuntimeError) and str(error) == "Query interrupted":
            raise
        raise damaged(file, f"it cannot be loaded ({type(error).__name__}: {error})") from error


def _check(session: Session, file: Path, version: Version) -> None:
    """What goes into SQL is checked first, since the replay runs it."""
    engine = session.engine
    needed = {"reference": True, "holdout": version.holdout_rows, "fitted": version.predictor}
    kept = row_tables(engine, version)
    if absent := [part for part, is_needed in needed.items() if is_needed and part not in kept]:
        raise damaged(file, f"it lacks {listed(absent)}")
    read_types(file, {"prediction": version.target.sql_type})
    _check_settings(engine, file, version)
    _check_derived(engine, file, version)
    if version.predictor:
        _check_graph(version.predictor.read_graph())
        _replay_check_rows(engine, file, version)
        if version.holdout_rows:
            _replay_holdout(session, file, version)


def _check_settings(engine: Engine, file: Path, version: Version) -> None:
    """No replay uses these."""
    threshold, target = version.threshold, version.target
    if threshold is not None and not (
        target.takes_threshold
        and (0 <= threshold <= 1 if target.has_probabilities else math.isfinite(threshold))
    ):
        raise damaged(file, f"its threshold of {threshold} is not one that it could have")
    if version.reasons.background not in {None, *background_numbers(engine, version)}:
        raise damaged(file, "it lacks the background of its reasons")


def _check_derived(engine: Engine, file: Path, version: Version) -> None:
    """Put each expression through the checks of `derived`, and see that it is what would run."""
    if version.target.column.derivation or (
        version.baseline and version.baseline.output.derivation
    ):
        raise damaged(file, "its target or its output is an expression")
    derivations = {each.name: each.derivation for each in version.features if each.derivation}
    if not derivations:
        return
    with empty_engine() as empty:
        expressions = RowExpressions(engine, empty)
        for name, stored in derivations.items():
            read_types(file, {name: stored.sql_type})
            types = read_types(file, {each.name: each.sql_type for each in stored.inputs})
            query = engine.render("engines/tables.no_rows", columns=types)
            with open_in_place(engine, query, "the file") as inputs:
                found = expressions.read(name, stored.expression, inputs, is_for_python=True)
            names = [each.name for each in found.inputs]
            if found.template != stored.template or names != list(types):
                raise damaged(file, f"the derived feature '{name}' is not what its expression says")


def _check_graph(graph: bytes) -> None:
    import onnx  # slow to import

    from trustsql.models.registration.onnx_reading import require_self_contained

    require_self_contained(onnx.load_from_string(graph))


def _replay_check_rows(engine: Engine, file: Path, version: Version) -> None:
    stored = stored_model(version)
    # onnxruntime comes first, as it checks that the graph is well formed. Loading compares the
    # answers too, but not if this process has already loaded the same graph.
    for form in (
        partial(GeneralModel, stored.read_graph(), stored.inputs, stored.typical),
        partial(load_model, version),
    ):
        answers = form().predict(stored.check_rows)
        _require_close(file, "check rows", np.abs(answers - stored.check_outputs).max(), version)
    explainer(version, "typical", None)
    for number in background_numbers(engine, version):
        background = find_background(engine, version, number)
        if background and background.check_effects is not None:
            explainer(version, version.default_method, background)  # which replays those effects


def _replay_holdout(session: Session, file: Path, version: Version) -> None:
    """The check rows are already coded, so only real rows show that values are read alike here."""
    engine, holdout = session.engine, version.row_table(session.engine, "holdout")
    first = engine.render("engines/tables.first_rows", table=holdout, limit=_REPLAYED_ROWS)
    with engine.temporary(first) as before:
        query = engine.render("models/training/split.source_columns", table=before)
        with (
            open_in_place(engine, query, "the holdout") as rows,
            with_answers(session, version, rows) as after,
        ):
            numbers = [
                name
                for name, sql_type in engine.columns(after).items()
                if name.startswith("_trust_") and sql_type == Sql("DOUBLE")
            ]
            gap = engine.value(
                "models/version_file.answer_gap", before=before, after=after, columns=numbers
            )
    _require_close(file, "holdout", gap or 0, version)


def _require_close(file: Path, rows: str, gap: float, version: Version) -> None:
    if not gap <= version.require_predictor().check.tolerance:
        raise TrustError(
            f"'{file}' cannot be registered: its answers for its {rows} differ here by {gap:.3g}."
            " Use the same releases of trustsql, DuckDB and onnxruntime on both sides.",
            code="parity_failed",
        )


def _twins(engine: Engine, version: Version) -> list[str]:
    """A deployment that runs twice brings the same version twice."""
    earlier = [
        row["version"]
        for row in read_view(engine, "versions", ["version"], model=version.model)
        if row["version"] != version.version
        and version.predictor
        and row["model_hash"] == version.model_hash
    ]
    return [
        f"Version {number} already has the same graph, so the two give the same scores."
        for number in earlier[-1:]
    ]


def _changes(engine: Engine, version: Version) -> list[str]:
    """The file's settings stand, so say where they are not those of the version in production."""
    if find_model(engine, version.model)["production_version"] is None:
        return []
    try:
        before = read_version(engine, version.model)
    except TrustError:  # it is damaged, and a new version is the way out
        return []
    warnings = []
    if before.target.positive_label != version.target.positive_label:
        warnings.append(
            f"The positive class is {version.target.positive_label!r}, but it is"
            f" {before.target.positive_label!r} in {before}."
        )
    if None not in (before.threshold, version.threshold) and before.threshold != version.threshold:
        warnings.append(
            f"The file's threshold is {version.threshold}, and that of {before} is"
            f" {before.threshold}."
        )
    if before.reasons.codes and before.reasons.codes != version.reasons.codes:
        state = "other" if version.reasons.codes else "no"
        warnings.append(
            f"The file has {state} reason codes, and those of {before} are not carried over."
            " `set_reasons` changes them."
        )
    return warnings
