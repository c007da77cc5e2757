"""The `what_if` operation."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from trustsql.analysis.explanation_tables import MISSING, curve_summary, grouped
from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Version, read_version
from trustsql.coded_rows import Floats
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, UsageError, counted, listed
from trustsql.models.explanations.grids import CATEGORIES, grid_of, texts_of
from trustsql.models.explanations.study import Study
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

    def rows(self) -> list[Row]:
        return self.profiles

    def summary(self) -> Iterator[str | Table]:
        now = next(row for row in self.profiles if row["is_current"])
        height = "prediction" if self.label is None else "probability"
        about = "The prediction" if self.label is None else f"The probability of '{self.label}'"
        answer = f"{now['prediction']:,.6g}" if self.label is None else f"'{now['prediction']}'"
        yield f"As it is, the row's answer is {answer}."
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
    coded, study = _read_row(engine, stored, row, source), Study(session, stored)
    target = stored.target
    question = Question(positive=target.positive, threshold=stored.threshold)
    predictor = model_for_job(session, stored, question, CATEGORIES * len(chosen))
    (given,) = decide(question, predictor.predict(coded))
    output = given if target.positive is None else target.positive

    profiles = []
    for feature in chosen:
        at = stored.features.index(feature)
        tried = [code_of(engine, feature, value, "One of `values`") for value in values]
        grid = np.unique([*(tried or grid_of(feature, study.reference[:, at])), coded[0, at]])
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

    notes = []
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
        notes=notes,
    )


def _read_row(
    engine: Engine, version: Version, row: Mapping[str, Any] | None, source: Source | None
) -> Floats:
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
        return fetch_coded(engine, rows.table, bounds)


def _texts(feature: Feature, grid: Floats) -> list[str | None]:
    is_unseen = (grid == feature.input.unseen_code) & (feature.kind == "category")
    texts = zip(texts_of(feature, grid), is_unseen, strict=True)
    return ["(unseen)" if unseen else text for text, unseen in texts]
