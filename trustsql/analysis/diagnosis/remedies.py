"""Tries each remedy, and measures its gain on rows whose outcomes it was not fitted to."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

import numpy as np

from trustsql.analysis.diagnosis.boosting import Booster
from trustsql.analysis.diagnosis.level import rescaled
from trustsql.analysis.diagnosis.moves import Move
from trustsql.analysis.diagnosis.sample import Estimate, Sample, losses_of
from trustsql.catalog.version import Target, Version
from trustsql.coded_rows import Floats
from trustsql.models.prediction import load_model
from trustsql.models.recalibration.maps import NotRisingError, fit_number_map, fit_probability_map

_MOST_MENDED = 5
_MENDED_ROWS = 5_000
_MOST_CLASSES = 6
_MATERIAL = {"mend": 0.02, "recalibrate": 0.01, "retrain": 0.05}  # shares of the loss
_NEARLY_AS_GOOD = 0.75


@dataclass(frozen=True)
class Remedy:
    name: Literal["mend", "recalibrate", "retrain"]
    loss: float  # without the remedy, on the rows that it was measured on
    gain: Estimate
    row_count: int
    move: Move | None = None  # what is mended
    measured_on: Literal["run", "baseline"] = "run"

    @property
    def helps(self) -> bool:
        return self.gain.is_positive and self.gain.value >= _MATERIAL[self.name] * self.loss


def try_remedies(
    version: Version, booster: Booster, now: Sample, before: Sample, moves: Sequence[Move]
) -> list[Remedy]:
    """The simplest first."""
    target, remedies = version.target, list[Remedy]()
    if version.predictor:
        mended = _mended(version, now[:_MENDED_ROWS], before[:_MENDED_ROWS], moves)
        remedies += sorted(mended, key=lambda each: -each.gain.value)
    fit, test = now[now.is_first_half], now[~now.is_first_half]
    outputs = now.outputs
    if target.has_scores or not target.labels:
        with suppress(NotRisingError):  # no map keeps the ranking
            outputs = _recalibrated(target, fit, outputs)
            remedies.append(_measured("recalibrate", target, test, outputs[~now.is_first_half]))
    if now.features.size:
        starts = outputs[now.is_first_half], outputs[~now.is_first_half]
        remedies.append(
            _measured("retrain", target, test, _retrained(target, booster, fit, test, *starts))
        )
    return remedies


def recommended(remedies: Sequence[Remedy]) -> Remedy | None:
    """A feed that matters is mended first. Otherwise, the simplest that gains nearly the most."""
    helpful = [each for each in remedies if each.helps]
    if any(each.name == "recalibrate" for each in helpful):  # retraining may mend far more
        helpful = [
            each
            for each in remedies
            if each.helps or (each.name == "retrain" and each.gain.is_positive)
        ]
    most = max((each.gain.value for each in helpful), default=0.0)
    enough = {"mend": 1 / 3, "recalibrate": _NEARLY_AS_GOOD, "retrain": 0.0}
    return next((each for each in helpful if each.gain.value >= enough[each.name] * most), None)


def _measured(
    name: Literal["recalibrate", "retrain"], target: Target, test: Sample, outputs: Floats
) -> Remedy:
    gain = test.mean(test.losses - losses_of(target, outputs, test.truths))
    return Remedy(name, test.mean(test.losses).value, gain, len(test))


def _mended(
    version: Version, now: Sample, before: Sample, moves: Sequence[Move]
) -> Iterator[Remedy]:
    """Wrong values are put right in the run. Lost ones cannot be, so the baseline loses as many."""

    def losses(sample: Sample, at: int, values: Floats) -> Floats:
        rows = sample.features.copy()
        rows[:, at] = values
        is_float32 = [each.is_float32 for each in version.features]
        rows[:, is_float32] = rows[:, is_float32].astype(np.float32)
        outputs = load_model(version, tuned=False).predict(rows)
        return losses_of(version.target, outputs, sample.truths)

    for move in [each for each in moves if each.is_fault][:_MOST_MENDED]:
        at, feature = move.position, version.features[move.position]
        if move.change in {"went missing", "stuck"}:
            kept = losses(before, at, before.features[:, at])
            harm = move.share * (losses(before, at, np.full(len(before), move.value)) - kept)
            loss = before.mean(kept + harm).value
            yield Remedy("mend", loss, before.mean(harm), len(before), move, "baseline")
            continue
        values = now.features[:, at]
        if move.change == "changed units":
            right = np.where(values > move.beyond, values / move.factor, values)
            right = right if feature.takes_fractions else right.round()
        elif move.value is None:  # a category that is truly new
            continue
        else:
            right = np.where(values == feature.input.unseen_code, move.value, values)
        if feature.takes(right).all():
            wrong = losses(now, at, values)
            gain = now.mean(wrong - losses(now, at, right))
            yield Remedy("mend", now.mean(wrong).value, gain, len(now), move)


def _recalibrated(target: Target, fit: Sample, outputs: Floats) -> Floats:
    """By the map that `recalibrate` fits."""
    if target.labels:
        return fit_probability_map(fit.outputs, fit.truths.argmax(axis=1), fit.weights)(outputs)
    return fit_number_map(fit.outputs[:, 0], fit.truths[:, 0], fit.weights)(outputs)


def _retrained(
    target: Target, booster: Booster, fit: Sample, test: Sample, start: Floats, outputs: Floats
) -> Floats:
    """Boosted trees learn what the outputs still get wrong, from the features."""
    errors, outputs = fit.truths - start, outputs.copy()
    worst = np.argsort(-(errors**2).sum(axis=0))[:_MOST_CLASSES]
    inputs, others = booster.inputs(fit), booster.inputs(test)
    rounds = int(np.clip(len(fit) // 100, 10, 50))
    for column in [1] if target.task == "binary" else worst:
        step = booster.predict(inputs, errors[:, column], fit.weights, others, rounds=rounds)
        outputs[:, column] += step
        if target.task == "binary":
            outputs[:, 0] -= step
    if not target.labels:
        return outputs
    if not target.has_scores:
        return np.asarray(np.eye(len(target.labels))[outputs.argmax(axis=1)])
    return rescaled(outputs.clip(0, 1), np.ones(len(target.labels)))
