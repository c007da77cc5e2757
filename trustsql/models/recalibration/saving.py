"""Stores a recalibrated version, with what it takes over from the version that it was made from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from trustsql.catalog.backgrounds import Background, add_background, find_background
from trustsql.catalog.version import Version
from trustsql.catalog.views import read_view
from trustsql.engines.engine import Engine
from trustsql.engines.quoting import TableName
from trustsql.errors import TrustError
from trustsql.models.backgrounds import FIRST_BACKGROUND, current_background
from trustsql.models.creation import Measured, save_measured
from trustsql.models.default_method import with_check
from trustsql.models.explanations import explain_new_version
from trustsql.models.prediction import load_model, stored_model
from trustsql.session import Session
from trustsql.sources.features.binding import is_number_type
from trustsql.sources.features.fitted_rows import fitted_query
from trustsql.sources.relation import Relation
from trustsql.udfs.shap.loading import exact_definition


def require_same_reasons(parent: Version, draft: Version) -> None:
    """Exact SHAP values must not silently become sampled ones."""
    if parent.default_method == "shap" and not exact_definition(
        stored_model(draft), load_model(draft)
    ):
        raise TrustError(
            f"With a map after it, {parent} would lose its exact SHAP values. Nothing was stored."
            " Recalibrate the model where it was fitted, and `register` it.",
            code="unsupported_model",
        )


def save_recalibrated(
    session: Session, parent: Version, found: Measured, mapped_rows: Relation
) -> Version:
    """`mapped_rows` are those that the map was fitted on. Call it within a transaction."""
    engine = session.engine
    version = save_measured(session, found.version, found)
    table = version.row_table(engine, "fitted")
    with _all_fitted(engine, parent, mapped_rows) as fitted:
        engine.run("engines/tables.drop", table=table)
        rows = engine.render("engines/tables.select", table=fitted)
        engine.run("engines/tables.create", table=table, query=rows)
    for background, source_rows in _backgrounds(engine, parent):
        add_background(session, version, with_check(version, background), source_rows)
    explain_new_version(session, version)
    return version


@contextmanager
def _all_fitted(engine: Engine, parent: Version, mapped_rows: Relation) -> Iterator[TableName]:
    """The model's own fitted rows, and the map's."""
    earlier = parent.row_table(engine, "fitted")
    with engine.temporary(fitted_query(engine, parent, mapped_rows), kind="view") as later:
        ours = Relation(earlier, engine.columns(earlier), str(parent))
        theirs = replace(mapped_rows, columns=engine.columns(later))
        as_text = [
            name
            for name, sql_type in ours.columns.items()
            if (same := theirs.find(name)) and theirs.columns[same] != sql_type
            if not (is_number_type(sql_type) and is_number_type(theirs.columns[same]))
        ]
        query = engine.render(
            "models/recalibration.both_fitted", first=earlier, second=later, as_text=as_text
        )
        with engine.temporary(query, kind="view") as both:
            yield both


def _backgrounds(engine: Engine, parent: Version) -> Iterator[tuple[Background, int]]:
    """The first and the current one, each with the size of its source."""
    for row in read_view(engine, "backgrounds", model=parent.model, version=parent.version):
        if row["background"] in {FIRST_BACKGROUND, current_background(parent)} and (
            background := find_background(engine, parent, row["background"])
        ):
            yield background, row["source_rows"]
