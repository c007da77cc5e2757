"""The parity gate: a version is accepted only if it predicts as the original model does."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pyarrow as pa

from trustsql.catalog.feature import Feature
from trustsql.catalog.version import Version
from trustsql.coded_rows import UNSEEN_TEXT, Array, Floats
from trustsql.errors import TrustError
from trustsql.models.conversion.convert import TIE_OUTPUT
from trustsql.models.conversion.dispatch import WAYS_ON
from trustsql.models.conversion.fields import objects
from trustsql.models.conversion.parity import PARITY_BOUND, Parity, check_of, synthetic_rows
from trustsql.models.conversion.probes import probe_rows, probe_values
from trustsql.models.prediction import predictions
from trustsql.models.registration.column_values import ModelColumn, compared
from trustsql.models.registration.labels import LabelPairing
from trustsql.models.registration.original import (
    ModelInput,
    Original,
    cannot_run,
    model_values,
    scorable,
)
from trustsql.models.registration.reference import ReferenceTables, bounds_of
from trustsql.session import Session
from trustsql.sources.features.binding import Bound, fetch_coded
from trustsql.sources.opening import open_source
from trustsql.sources.relation import Relation
from trustsql.udfs.general import GeneralModel
from trustsql.udfs.graph.nodes import UnrecognisedError
from trustsql.udfs.loading import without_numba
from trustsql.udfs.tuned import TunedModel

_FLOAT32_ROUNDING = float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class TestedRows:
    """Test rows, raw and as SQL coded them, with the original's outputs in label order."""

    table: Relation
    rows: Floats
    expected: Floats


@dataclass(frozen=True)
class GateResult:
    graph: bytes
    parity: Parity
    trials: list[TestedRows]
    is_exempt: Array  # for each row of the trials: whether its distances tie
    tied_rows: int  # how many of those got another answer


class Gate:
    def __init__(
        self,
        tables: ReferenceTables,
        original: Original,
        columns: Sequence[ModelColumn],
        paired: LabelPairing,
        sample: Relation,
    ) -> None:
        self._tables, self._engine, self._original = tables, tables.engine, original
        self._columns, self._paired = columns, paired
        self._features = [each.feature for each in columns]
        self._inputs = [each.input for each in self._features]
        self._typical = np.array([each.typical for each in self._features])
        rows = fetch_coded(self._engine, sample.table, bounds_of(columns, sample))
        self.given = {
            each.usage.name: self._original_input(each, sample, own)
            for each, own in zip(columns, rows.T, strict=True)
        }
        self.reference = TestedRows(sample, rows, self._expected(self.given))

    def _original_input(self, column: ModelColumn, sample: Relation, coded: Floats) -> Array:
        """The original's input. A category is found by its raw text, so a wrong code is caught."""
        if column.feature.kind == "number":
            return column.model_values(coded)
        found = self._engine.rows(
            "models/registration/values.as_text", source=sample.table, column=column.feature.name
        )
        texts = list({row["text"] for row in found} - {None})
        by_text, by_trimmed, by_key = (
            {getattr(each, form): each.value for each in reversed(column.categories)}
            for form in ("text", "trimmed", "match_key")
        )
        values = {None: column.missing}
        for text, row in zip(texts, compared(self._engine, texts), strict=True):
            alike = by_trimmed.get(row["trimmed"], by_key.get(row["match_key"], column.unseen))
            values[text] = by_text.get(text, alike if row["match_key"] else column.missing)
        return objects(values[row["text"]] for row in found)

    def _expected(self, given: ModelInput) -> Floats:
        try:
            outputs = self._original.outputs(given)
        except Exception as error:
            raise cannot_run(error) from error
        if not np.isfinite(outputs).all():
            raise cannot_run("some of its answers are not numbers")
        return outputs[:, self._paired.order]

    def other_decisions(self) -> int:
        """For how many reference rows the original's `predict` is not its most probable class."""
        target, expected = self._paired.target, self.reference.expected
        decided = self._original.decisions(self.given) if target.labels else None
        if decided is None:
            return 0
        return int((np.argsort(self._paired.order)[decided] != expected.argmax(axis=1)).sum())

    def convert(self) -> GateResult:
        """Give the first conversion that matches the original, or refuse the model."""
        graphs = self._original.graphs(
            self._columns, self._paired.target.labels, self._paired.order
        )
        first, refusal = next(graphs), None
        probes, check_count = self._probes(first)
        trials = [self.reference, probes]
        rows = np.vstack([trial.rows for trial in trials])
        expected = np.vstack([trial.expected for trial in trials])
        for graph in chain([first], graphs):
            try:
                general = GeneralModel(graph, self._inputs, self._typical)
                errors = self._errors(general.predict(rows), expected)
            except Exception as error:
                raise TrustError(
                    f"The converted model does not run: {error}", code="parity_failed"
                ) from error
            is_exempt = np.zeros(len(rows), bool)
            if TIE_OUTPUT in general.output_names:
                is_exempt = general.output(TIE_OUTPUT, rows)[:, 0] > 0
            tied_rows = int((errors[is_exempt] > PARITY_BOUND).sum())
            errors[is_exempt] = 0
            if errors.max() > PARITY_BOUND:
                refusal = refusal or self._refusal(errors, rows)
                continue
            path, reason, tuned_error = self._tuned(graph, rows, expected)
            checked = np.arange(len(rows) - check_count, len(rows))
            if is_exempt[checked].all():  # no row is free of ties, so store the graph's own outputs
                expected[checked] = general.predict(rows[checked])
            else:
                checked = checked[~is_exempt[checked]]
            tolerance = PARITY_BOUND * float(np.max(self._units(expected[checked])))
            check = check_of(rows[checked], expected[checked], tolerance)
            parity = Parity(max(float(errors.max()), tuned_error), path, reason, check)
            return GateResult(graph, parity, trials, is_exempt, tied_rows)
        raise refusal or AssertionError

    def _probes(self, graph: bytes) -> tuple[TestedRows, int]:
        """Rows for split boundaries, every category, and unseen and missing values.

        Also gives how many of them, at the end, are the check rows that the version stores.
        """
        values = [
            _both_float32(own) if feature.is_float32 else own
            for feature, own in zip(self._features, probe_values(graph, self._inputs), strict=True)
        ]
        values = [
            own if feature.takes_fractions else np.r_[np.floor(own), np.ceil(own)]
            for feature, own in zip(self._features, values, strict=True)
        ]
        taken = [own[each.takes(own)] for each, own in zip(self._features, values, strict=True)]
        check_rows, sample = synthetic_rows(self._features, taken), self.reference.rows
        rows = np.vstack([probe_rows(sample, taken)[len(sample) :], check_rows])
        is_scored = scorable(self._original, model_values(self._columns, rows))
        rows = rows[is_scored]
        raw = pa.table(
            {each.name: _raw(each, own) for each, own in zip(self._features, rows.T, strict=True)}
        )
        table = self._tables.stack.enter_context(open_source(self._engine, raw))
        coded = fetch_coded(self._engine, table.table, bounds_of(self._columns, table))
        trial = TestedRows(table, coded, self._expected(model_values(self._columns, rows)))
        return trial, int(is_scored[-len(check_rows) :].sum())

    def _units(self, expected: Floats) -> Floats | float:
        """A regression's errors are in standard deviations, widened by float32's rounding."""
        if self._paired.target.labels:
            return 1.0
        return self._paired.scale + np.abs(expected) * _FLOAT32_ROUNDING / PARITY_BOUND

    def _errors(self, found: Floats, expected: Floats) -> Floats:
        errors = (np.abs(found - expected) / self._units(expected)).max(axis=1)
        return np.where(np.isnan(errors), np.inf, errors)

    def _tuned(self, graph: bytes, rows: Floats, expected: Floats) -> tuple[str, str | None, float]:
        """The path that will run the graph, why it is not a tuned one, and a tuned one's error."""
        try:
            tuned = TunedModel(graph, self._inputs, self._typical)
            forms = tuned, without_numba(graph, self._inputs, self._typical)
            error = max(float(self._errors(each.predict(rows), expected).max()) for each in forms)
        except UnrecognisedError as unrecognised:
            return GeneralModel.path, str(unrecognised), 0.0
        if error > PARITY_BOUND:
            reason = f"its tuned form, which adds in double precision, would be off by {error:.2g}"
            return GeneralModel.path, reason, 0.0
        return tuned.path, None, error

    def require_same_in_sql(self, session: Session, draft: Version, passed: GateResult) -> Version:
        """Score the raw rows as a run would. Gives the draft with the largest error of all."""
        errors = np.concatenate([self._sql_errors(session, draft, each) for each in passed.trials])
        errors[passed.is_exempt] = 0
        if errors.max() > PARITY_BOUND:
            raise self._refusal(errors, np.vstack([trial.rows for trial in passed.trials]))
        predictor = draft.require_predictor()
        error = max(predictor.parity_error, float(errors.max()))
        return replace(draft, predictor=replace(predictor, parity_error=error))

    def _sql_errors(self, session: Session, draft: Version, trial: TestedRows) -> Floats:
        target, source, expected = draft.target, trial.table, trial.expected
        read = [Bound(target.column, "_trust_prediction")]
        if target.labels:
            read.append(Bound(Feature("probability", "number"), "_trust_probability"))
        bounds = bounds_of(self._columns, source)
        with predictions(session, draft, source.table, bounds, len(expected)) as answers:
            found = fetch_coded(self._engine, answers, read)
        if not target.labels:
            return self._errors(found, expected)
        of_answer = expected[np.arange(len(found)), found[:, 0].astype(np.intp)]
        # Two classes whose probabilities are within the bound may swap ranks.
        behind = (expected.max(axis=1) - of_answer) / 2
        return np.asarray(np.fmax(np.abs(found[:, 1] - of_answer), behind))

    def _refusal(self, errors: Floats, rows: Floats) -> TrustError:
        row = rows[errors.argmax()]
        shown = ", ".join(
            f"{each.name} = {_shown(each, value)}"
            for each, value in zip(self._features, row, strict=True)
        )
        return TrustError(
            f"The model fails the parity check at its step"
            f" {self._original.failing_step(self._columns, row)}: the converted model is off by"
            f" {errors.max():.3g}, above the bound of {PARITY_BOUND}, for the row ({shown})."
            f" Nothing was stored. {WAYS_ON}",
            code="parity_failed",
        )


def _shown(feature: Feature, coded: float) -> str:
    text = feature.text_of(coded)
    if text is not None:
        return text if feature.kind == "number" else repr(text)
    return "an unseen value" if coded == feature.input.unseen_code else "NULL"


def _both_float32(values: Floats) -> Floats:
    nearest = values.astype(np.float32)
    around = [np.nextafter(nearest, np.float32(side)) for side in (-np.inf, np.inf)]
    return np.unique(np.concatenate([nearest, *around])).astype(np.float64)


def _raw(feature: Feature, coded: Floats) -> pa.Array:
    if feature.kind == "number":
        return pa.array(coded, mask=np.isnan(coded))
    texts = objects([*feature.categories, UNSEEN_TEXT, None])
    return pa.array(texts[coded.astype(np.intp)], pa.string())
