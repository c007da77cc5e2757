"""The `proxies` operation. No language model has a part in it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

from trustsql.catalog import audit
from trustsql.catalog.fairness import read_fairness
from trustsql.catalog.proxies import save_proxies
from trustsql.catalog.runs import read_scoring_run
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.column_names import name_key
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, counted, suggestion
from trustsql.metrics.fairness.grouping import MAX_GROUPS, read_attribute
from trustsql.metrics.performance.decay import NOT_ENOUGH_DATA
from trustsql.results import Result, Row, Table
from trustsql.session import Session
from trustsql.sources.features.binding import bind, require_numbers, text_columns
from trustsql.sources.opening import Source, named_table, open_run, open_source
from trustsql.sources.relation import Relation

_FEWEST_ROWS = 30
_STRENGTHS = ((0.5, "strong"), (0.3, "medium"), (0.1, "weak"), (0.0, "negligible"))
_REFERENCE = "the reference sample"


@dataclass(kw_only=True)
class Proxies(Result):
    model: str
    version: int
    attribute: str
    measured_on: str
    row_count: int
    ties: list[Row]

    def rows(self) -> list[Row]:
        return [{"attribute": self.attribute, "row_count": self.row_count} | t for t in self.ties]

    def summary(self) -> Iterator[str | Table]:
        yield Table(
            self.ties,
            f"How strongly each feature is tied to '{self.attribute}', from 0 to 1, in"
            f" {counted(self.row_count, 'row')} of {self.measured_on}:",
            bar="cramers_v",
        )
        yield "Each feature is taken alone. Several weak ones together can still reveal it."


def proxies(
    session: Session,
    model: str,
    attribute: str,
    *,
    source: Source | None = None,
    run: int | None = None,
    version: int | None = None,
) -> Proxies:
    """Measure how strongly each feature is tied to an attribute, to find its proxies.

    Args:
        attribute: A column, such as sex. It need not be a feature.
        source: Rows that have it and the features. By default, the version's reference sample.
        run: Or the rows of this scoring run.
    """
    engine = session.engine
    if source is not None and run is not None:
        raise UsageError("Pass `source` or `run`, not both.")
    past = None if run is None else read_scoring_run(engine, model, run)
    stored = read_version(engine, model, past.version if past and version is None else version)
    opened: AbstractContextManager[Relation]
    if past:
        opened = open_run(engine, past.run_id)
    elif source is not None:
        opened = open_source(engine, source, text_columns(stored.features))
    else:
        opened = nullcontext(_reference(engine, stored, attribute))
    with opened as rows:
        name = rows.column(attribute)
        row_count, ties = _measure(engine, stored, rows, name)
    is_named = source is None or named_table(engine, source)
    measured_on = rows.description if is_named else "a source"  # a query's text may hold rows
    facts: Row = {"row_count": row_count, "measured_on": measured_on}
    with engine.transaction():
        save_proxies(engine, stored, name, ties, row_count, measured_on)
        facts |= {"version": stored.version, "attribute": name}
        audit.record(session, "ml.fairness.proxies", model, **facts)
    is_feature = len(ties) < len(stored.features)
    notes = [f"'{name}' is itself a feature of {stored}."] if is_feature else []
    return Proxies(model=model, **facts, ties=ties, notes=notes)


def _reference(engine: Engine, version: Version, attribute: str) -> Relation:
    table = version.row_table(engine, "reference")
    rows = Relation(table, engine.columns(table), _REFERENCE)
    if not rows.find(attribute):
        raise TrustError(
            f"'{attribute}' was not in the training source. {suggestion(attribute, rows.columns)}"
            " Or pass a `source` or a `run` that has it.",
            code="missing_column",
        )
    return rows


def _measure(engine: Engine, version: Version, rows: Relation, name: str) -> tuple[int, list[Row]]:
    others = [feature for feature in version.features if name_key(feature.name) != name_key(name)]
    if not others:
        raise TrustError(f"{version} has no feature besides '{name}'.", code="not_enough_data")
    bounds, settings = bind(others, rows, version), read_fairness(engine, version.model)
    require_numbers(engine, rows.table, bounds)
    bands = {name_key(key): edges for key, edges in settings.bands.items()} if settings else {}
    groups = read_attribute(engine, version, rows, name, bands.get(name_key(name)))
    found = engine.rows(
        "monitoring/proxies.ties",
        rows=rows.table,
        bounds=bounds,
        attribute=groups.expression,
        exact=groups.exact,
    )
    count = found[0]["group_count"] if found else 0
    if not 2 <= count <= MAX_GROUPS:
        raise TrustError(
            f"'{name}' has {counted(count, 'group')} in these rows, and a tie needs from 2 to"
            f" {MAX_GROUPS:,}. Choose another attribute, or other rows.",
            code="invalid_value",
        )
    row_count = found[0]["row_count"]
    ties = [
        _tie(feature.name, row["cramers_v"] if row_count >= _FEWEST_ROWS else None)
        for feature, row in zip(others, found, strict=True)
    ]
    return row_count, sorted(ties, key=lambda tie: -(tie["cramers_v"] or 0))


def _tie(feature: str, level: float | None) -> Row:
    reached = (word for least, word in _STRENGTHS if level is not None and level >= least)
    return {"feature": feature, "cramers_v": level, "strength": next(reached, NOT_ENOUGH_DATA)}
