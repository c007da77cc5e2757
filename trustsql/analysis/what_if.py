"""The `what_if` operation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from trustsql.analysis.explanation_tables import MISSING, curve_summary, grouped
from trustsql.catalog.feature import Feature
from trustsql.catalog.stored_versions import read_version
from trustsql.catalog.version import Version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.models.explanations.context import ExplanationContext
from trustsql.models.explanations.grids import CATEGORIES, grid_of, texts_of
from trustsql.models.prediction import model_for_job
from trustsql.results import Result, Row, Table
from trustsql.session import Session
from trustsql.sources.features.binding import (
    Label,
    bind,
    code_of,
    feature_named,
    fetch_coded,
    require_numbers,
    text_columns,
)
from trustsql.sources.opening import Source, open_row, open_source
from trustsql.udfs.answers import decide
from trustsql.udfs.question import Question

_MOST_VALUES = 200


@dataclass(kw_only=True)
class Profiles(Result):
    """`profiles` has a row per feature and value. Its `probability` is always that of `label`."""

    model: str
    version: int
    label: str | None
    profiles: list[Row]
    ordered: set[str] = field(repr=False)
    unseen: list[str] = field(repr=False)  # the features whose value the model has never seen

    def rows(self) -> list[Row]:
        return self.profiles

    def summary(self) -> Iterator[str | Table]:
        now = next(row for row in self.profiles if row["is_current"])
        height = "prediction" if self.label is None else "probability"
        about = "The prediction" if self.label is None else f"The probability of '{self.label}'"
        answer = f"{now['prediction']:,.6g}" if self.label is None else f"'{now['prediction']}'"
        yield f"As it is, the row's answer is {answer}."
        if self.unseen:
            yield f"The model has never seen its value of {listed(self.unseen)}."
        features = grouped(self.profiles, "feature")
        if len(features) == 1:
            lines: list[Row] = [
                {"value": row["value"] or MISSING, "is": "now" if row["is_current"] else ""}
                | {name: row[name] for name in ("prediction", height)}
                for row in self.profiles
            ]
            yield Table(lines, f"{about}, as '{now['feature']}' varies:", height)
            return
        lines = [
            {"feature": name}
            | curve_summary(
                [row["value"] for row in points],
                [row[height] for row in points],
                is_ordered=name in self.ordered,
            )
            for (name,), points in features.items()
        ]
        lines.sort(key=lambda line: line["low"] - line["high"])
        yield Table(lines, f"{about}, as each feature varies alone:")


def what_if(
    session: Session,
    model: str,
    row: Mapping[str, Any] | None = None,
    *,
    source: Source | None = None,
    features: Sequence[str] = (),
    values: Sequence[Label] = (),
    version: int | None = None,
) -> Profiles:
    """Show how one row's answer changes as one feature varies.

    Args:
        row: The row, as a value for each feature.
        source: Or a source that has one row.
        features: The features to vary, each alone. By default, all.
        values: The values to try, for one feature. By default, a spread of those it was fitted on.
    """
    engine = session.engine
    if (row is None) == (source is None):
        raise UsageError("Pass one of `row` and `source`.")
    if values and len(features) != 1:
        raise UsageError("`values` needs exactly one feature in `features`.")
    if len(values) > _MOST_VALUES:
        raise UsageError(f"`values` takes at most {_MOST_VALUES}, not {len(values):,}.")
    stored = read_version(engine, model, version)
    stored.require_predictor()
    chosen = dict.fromkeys(feature_named(stored, name) for name in features) or stored.features
    (coded, raw), context = (
        _read_row(engine, stored, row, source),
        ExplanationContext(session, stored),
    )
    target = stored.target
    question = Question(positive=target.positive, threshold=stored.threshold)
    predictor = model_for_job(session, stored, question, CATEGORIES * len(chosen))
    (given,) = decide(question, predictor.predict(coded))
    output = given if target.positive is None else target.positive

    profiles, notes = [], []
    for feature in chosen:
        at = stored.features.index(feature)
        tried = [code_of(engine, feature, value, "One of `values`") for value in values]
        grid = np.unique([*(tried or grid_of(feature, context.reference[:, at])), coded[0, at]])
        if dependents := _computed_from(stored, feature):
            grid, rows = _recomputed(engine, stored, coded, raw, at, grid, is_required=bool(tried))
            outputs = predictor.predict(rows)
            names = listed(each.name for each in dependents)
            notes.append(f"As '{feature.name}' varies, so does what is derived from it: {names}.")
        else:
            outputs = predictor.varied(coded, [at], grid[:, None, None])[:, 0]
        if not np.isfinite(outputs).all():
            raise TrustError(
                f"{stored} has no finite answer at some values of '{feature.name}'.",
                code="invalid_value",
            )
        is_current = np.isclose(grid, coded[0, at], 0, 0, equal_nan=True)
        for text, current, answer, choice in zip(
            _texts(feature, grid), is_current, outputs, decide(question, outputs), strict=True
        ):
            point: Row = {"feature": feature.name, "value": text, "is_current": bool(current)}
            if target.labels:
                point |= {"prediction": target.labels[choice], "probability": float(answer[output])}
            else:
                point["prediction"] = float(answer[0])
            profiles.append(point)

    if not values and (truncated := [f.name for f in chosen if len(f.categories) > CATEGORIES]):
        notes.append(
            f"Only the {CATEGORIES} commonest categories of {listed(truncated)} are tried."
        )
    if not target.has_probabilities:
        notes.append(f"{stored} gives no probabilities: 1 stands for the label, and 0 for another.")
    return Profiles(
        model=model,
        version=stored.version,
        label=target.labels[output] if target.labels else None,
        profiles=profiles,
        ordered={feature.name for feature in chosen if feature.kind == "number"},
        unseen=[
            feature.name
            for feature, code in zip(stored.features, coded[0], strict=True)
            if feature.kind == "category" and code == feature.input.unseen_code
        ],
        notes=notes,
    )


def _read_row(
    engine: Engine, version: Version, row: Mapping[str, Any] | None, source: Source | None
) -> tuple[Floats, Row]:
    """The row coded and, as text, the columns that its derived features read."""
    texts = text_columns(version.features)
    with (
        open_row(engine, row or {}) if source is None else open_source(engine, source, texts)
    ) as rows:
        if (count := engine.count(rows.table)) != 1:
            raise TrustError(
                f"The source has {counted(count, 'row')}, and `what_if` takes one. Pick it with a"
                " SELECT.",
                code="invalid_argument",
            )
        bounds = bind(version.features, rows, version)
        require_numbers(engine, rows.table, bounds)
        inputs = {one.feature.name: one for each in bounds for one in each.inputs}
        raw = inputs and engine.row(
            "sources/values/derived.as_text", source=rows.table, bounds=inputs
        )
        return fetch_coded(engine, rows.table, bounds), dict(raw)


def _computed_from(version: Version, feature: Feature) -> list[Feature]:
    """The derived features that read this feature's column."""
    readers = [each for each in version.features if feature.name in each.column_names]
    return [] if feature.derivation else [each for each in readers if each.derivation]


def _recomputed(
    engine: Engine,
    version: Version,
    coded: Floats,
    raw: Row,
    at: int,
    grid: Floats,
    *,
    is_required: bool,
) -> tuple[Floats, Floats]:
    """The row at each value of one feature, with what is derived from it computed again.

    Gives the values too. Unless they are required, those that cannot be scored are left out.
    """
    feature = version.features[at]
    dependents = _computed_from(version, feature)
    is_other = ~np.isclose(grid, coded[0, at], 0, 0, equal_nan=True)
    rows, is_kept = np.repeat(coded, len(grid), axis=0), np.ones(len(grid), bool)
    rows[:, at] = grid
    texts = {name: [text] * len(grid) for name, text in raw.items()}
    texts[feature.name] = [
        text if other else raw[feature.name]
        for text, other in zip(texts_of(feature, grid), is_other, strict=True)
    ]
    table = pa.table({name: pa.array(own, pa.string()) for name, own in texts.items()})
    with open_source(engine, table) as varied:
        bounds = bind(dependents, varied, version)
        if is_required:
            require_numbers(engine, varied.table, bounds)
        for each, values in zip(
            dependents, fetch_coded(engine, varied.table, bounds).T, strict=True
        ):
            rows[:, version.features.index(each)] = values
            is_kept &= each.takes(values) & ~np.isinf(values)
    return grid[is_kept], rows[is_kept]


def _texts(feature: Feature, grid: Floats) -> list[str | None]:
    is_unseen = (grid == feature.input.unseen_code) & (feature.kind == "category")
    texts = zip(texts_of(feature, grid), is_unseen, strict=True)
    return ["(unseen)" if unseen else text for text, unseen in texts]
