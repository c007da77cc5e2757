"""Checks a version with derived features against the whole pipeline, from raw columns."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Version
from trustsql.coded_rows import UNSEEN_TEXT, Floats
from trustsql.engines.engine import Engine
from trustsql.errors import TrustError, listed
from trustsql.models.conversion.parity import PARITY_BOUND
from trustsql.models.prediction import load_model
from trustsql.models.registration.labels import LabelPairing
from trustsql.models.registration.original import cannot_run
from trustsql.sources.features.binding import bind, column_names, fetch_coded
from trustsql.sources.features.row_expressions import empty_engine
from trustsql.sources.opening import open_source
from trustsql.sources.relation import Relation

_PROBED_ROWS = 8  # how many reference rows each odd value is tried in
# Usual codes for a missing number, which a step may replace though the sample has none.
_MARKERS = (99, 999, 9_999, 99_999, 999_999, -9, -99, -999, -9_999, -99_999)
_NUMBER = re.compile(r"(?<![\w.])\d[\d_]*(?:\.\d*)?(?:[eE][-+]?\d+)?")
_FLOAT32_ROUNDING = float(np.finfo(np.float32).eps)


def as_frame(rows: pa.Table, zones: Mapping[str, Any]) -> Any:
    """Rows as pandas would have read them. `zones` has the time zones of the user's own frame."""
    columns = {}
    for name, column in zip(rows.column_names, rows.columns, strict=True):
        if pa.types.is_decimal(column.type):
            column = column.cast(pa.string()).cast(pa.float64())
        own = column.to_pandas(date_as_object=False)
        if getattr(own.dtype, "tz", None):
            own = own.dt.tz_convert(zones.get(name, "UTC"))
        columns[name] = own.where(own.notna(), np.nan) if own.dtype == object else own
    return columns


@dataclass(frozen=True)
class WholePipeline:
    """The user's model, and the source's column for each of its raw inputs."""

    model: Any
    columns: dict[str, str]
    takes_matrix: bool
    zones: Mapping[str, Any]
    pandas: Any

    def input(self, rows: pa.Table) -> Any:
        values = as_frame(rows.select(list(dict.fromkeys(self.columns.values()))), self.zones)
        frame = self.pandas.DataFrame({name: values[own] for name, own in self.columns.items()})
        return frame.to_numpy() if self.takes_matrix else frame

    def outputs(self, rows: pa.Table) -> Floats:
        """As [row, output], in the model's order of classes. May raise any error."""
        with warnings.catch_warnings(action="ignore"):
            if hasattr(self.model, "predict_proba"):
                return np.asarray(self.model.predict_proba(self.input(rows)), np.float64)
            answers = np.asarray(self.model.predict(self.input(rows))).reshape(-1, 1)
        return np.asarray(
            answers == self.model.classes_ if hasattr(self.model, "classes_") else answers,
            np.float64,
        )


@dataclass(frozen=True)
class _Probe:
    """Some reference rows, with one column set to one value."""

    column: str
    value: Any
    rows: pa.Table


def require_whole_parity(
    engine: Engine,
    version: Version,
    whole: WholePipeline,
    paired: LabelPairing,
    reference: Relation,
    sample: pa.Table,
) -> Version:
    """Compare them on `sample`, which is of the reference, and on odd values in each column.

    If they differ only on a missing value, in a column where the reference has none, the version
    is made to refuse that. SQL's `least` and `case` pass over a NULL that pandas would keep.
    """
    stored, width = load_model(version), len(paired.order)

    def theirs(rows: pa.Table) -> Floats:
        return whole.outputs(rows)[:, paired.order]

    with empty_engine() as empty:  # a failing query would abort the caller's transaction

        def ours(rows: pa.Table) -> Floats:
            with open_source(empty, rows) as raw:
                coded = fetch_coded(empty, raw.table, bind(version.features, raw, "the model"))
            is_taken = ~np.isinf(coded).any(axis=1)
            for feature, values in zip(version.features, coded.T, strict=True):
                is_taken &= feature.takes(values)
            outputs = np.full((len(coded), width), np.nan)
            if is_taken.any():
                outputs[is_taken] = stored.predict(coded[is_taken])
            return outputs

        try:
            expected = theirs(sample)
        except Exception as error:
            raise cannot_run(error) from error
        errors = np.nan_to_num(_errors(ours(sample), expected, paired), nan=np.inf, posinf=np.inf)
        _require_close(errors, sample, version)
        probes = _probes(sample, version.features)
        tables = [each.rows for each in probes]
        answers = [_each(answer, tables, width) for answer in (ours, theirs)]

    largest, without_gaps = float(errors.max()), []
    for probe, found, expected in zip(probes, *answers, strict=True):
        errors = _errors(found, expected, paired)
        differs = np.isfinite(found).all(axis=1) & ~(errors <= PARITY_BOUND)
        if probe.value is None and differs.any() and not _has_gaps(engine, reference, probe.column):
            without_gaps.append(probe.column)
            continue
        errors = np.nan_to_num(errors, posinf=np.inf)  # one of them gives no answer
        _require_close(errors, probe.rows, version)
        largest = max(largest, float(errors.max()))
    predictor = version.require_predictor()
    note = (
        f"For a missing value in {listed(without_gaps)}, `derived` does not answer as the pipeline"
        " does, so a run with one is refused."
    )
    return replace(
        version,
        features=tuple(_refusing_gaps(each, without_gaps) for each in version.features),
        predictor=replace(predictor, parity_error=max(predictor.parity_error, largest)),
        notes=version.notes + [note] * bool(without_gaps),
    )


def _errors(found: Floats, expected: Floats, paired: LabelPairing) -> Floats:
    """In the gate's units. NaN where either gives no answer."""
    rounding = np.abs(expected) * _FLOAT32_ROUNDING / PARITY_BOUND
    units = 1.0 if paired.target.labels else paired.scale + rounding
    with np.errstate(invalid="ignore"):
        return np.asarray((np.abs(found - expected) / units).max(axis=1))


def _require_close(errors: Floats, rows: pa.Table, version: Version) -> None:
    if errors.max() <= PARITY_BOUND:
        return
    (row,) = rows.select(column_names(version.features)).slice(int(errors.argmax()), 1).to_pylist()
    shown = ", ".join(f"{name} = {'NULL' if own is None else own}" for name, own in row.items())
    raise TrustError(
        "`derived` does not compute what the pipeline's own steps do: the version is off by"
        f" {errors.max():.3g}, above the bound of {PARITY_BOUND}, for the row ({shown:.600})."
        " Nothing was stored. Give an expression for each column that those steps add or change."
        " Mind that `least`, `greatest` and `case` pass over a NULL, and that pandas counts"
        " weekdays from Monday, as `isodow(x) - 1` does.",
        code="parity_failed",
    )


def _probes(sample: pa.Table, features: Sequence[Feature]) -> list[_Probe]:
    base, probes = sample.slice(0, _PROBED_ROWS), []
    for name in column_names(features):
        column, values = sample[name], list[Any]([None])
        is_whole = pa.types.is_integer(column.type)
        if pa.types.is_string(column.type) or pa.types.is_large_string(column.type):
            values.append(UNSEEN_TEXT)
        elif is_whole or pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
            far = (
                10
                * round(
                    max(
                        abs(float(each or 0))
                        for each in np.nan_to_num(column.drop_null().to_pylist() or [0])
                    )
                )
                + 10
            )
            numbers = {0, -1, far, -far, *_MARKERS, *_numbers_in(features, name)}
            values += sorted({int(each) for each in numbers} if is_whole else numbers)
        for value in values:
            with suppress(pa.ArrowException, OverflowError):  # the column's type cannot hold it
                changed = pa.array([value] * len(base)).cast(column.type)
                at = base.column_names.index(name)
                probes.append(_Probe(name, value, base.set_column(at, name, changed)))
    return probes


def _numbers_in(features: Sequence[Feature], column: str) -> list[float]:
    """The numbers in the expressions that read a column, where their branches may part."""
    return [
        float(text.replace("_", "")) + step
        for each in features
        if each.derivation and column in each.column_names
        for text in _NUMBER.findall(each.derivation.template)
        for step in (-1, 0, 1)
    ]


def _each(
    answer: Callable[[pa.Table], Floats], tables: Sequence[pa.Table], width: int
) -> list[Floats]:
    """The outputs for each table, or NaN if it fails. They are tried together, then by halves."""
    try:
        return np.split(answer(pa.concat_tables(tables)), len(tables))
    except Exception:
        if len(tables) == 1:
            return [np.full((len(tables[0]), width), np.nan)]
    half = len(tables) // 2
    return _each(answer, tables[:half], width) + _each(answer, tables[half:], width)


def _has_gaps(engine: Engine, rows: Relation, column: str) -> bool:
    gaps = engine.row("models/registration/values.gaps", source=rows.table, column=column)
    return bool(gaps["nulls"])


def _refusing_gaps(feature: Feature, columns: Sequence[str]) -> Feature:
    if feature.derivation is None:
        return replace(feature, takes_missing=False) if feature.name in columns else feature
    inputs = tuple(
        replace(each, takes_missing=each.name not in columns) for each in feature.derivation.inputs
    )
    return replace(feature, derivation=replace(feature.derivation, inputs=inputs))
