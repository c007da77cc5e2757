"""Writes each row's decision, and its reasons: the largest effects, ties in feature order."""

from enum import IntEnum

import numpy as np

from trustsql.coded_rows import MAX_FEATURES, Floats, Integers
from trustsql.udfs.compiling import ROWS_PER_CALL, CompiledOnceBusy, each_row
from trustsql.udfs.model import Contrast
from trustsql.udfs.question import Question

SMALLEST_REASON = 1e-9
# Sizes this close are a tie, so the order does not depend on how a path added up its terms.
TIE = 1 + 1e-9
_BELOW_ANY_REASON = 1e-100
_BITS = MAX_FEATURES.bit_length() - 1
_PASSED_OVER = MAX_FEATURES**2
_NAN_OR_ONE = np.array([np.nan, 1.0])


class Slot(IntEnum):
    """The layout of an answer. Each reason takes two slots: its feature from 1, then its effect.

    For a feature that is no reason, the effect is NaN, and `MAX_FEATURES` is added to its number.
    So SQL finds NULL for both, with no test on each row.
    """

    CHOICE = 0  # the position of the class given
    VALUE = 1  # its probability, or a regression's prediction
    POSITIVE = 2
    REASONS = 3


def write_answers(question: Question, contrast: Contrast, answers: Floats) -> None:
    """Fill `answers`, which is [slot, row]."""
    outputs, features, effects = contrast
    passes = outputs.shape[1] + len(features) * question.reasons
    has_outputs, has_effects = _write.for_work(passes * (len(outputs) + ROWS_PER_CALL))(
        np.ascontiguousarray(outputs.T),
        features,
        effects,
        *_rule(question),
        -1 if question.toward is None else question.toward,
        question.keeps_negative,
        question.reasons,
        answers,
    )
    if not has_outputs:
        raise ArithmeticError(
            "The model's answer is not a finite number for some rows. Look for extreme values."
        )
    if not has_effects:
        raise ArithmeticError("the model has no answer at some typical values")


def write_decisions(question: Question, outputs: Floats, answers: Floats) -> None:
    """The same without reasons, from outputs as [row, output]."""
    features, effects = np.empty((0, len(outputs)), np.int64), np.empty((1, 0, len(outputs)))
    write_answers(question, Contrast(outputs, features, effects), answers)


def decide(question: Question, outputs: Floats) -> Integers:
    """The position of each row's answer among its outputs."""
    return _choose(outputs.T, *_rule(question))


def _rule(question: Question) -> tuple[int, float]:
    """The positive class, and its threshold or NaN."""
    if question.positive is None or question.threshold is None:
        return question.positive or 0, np.nan
    return question.positive, question.threshold


@CompiledOnceBusy
def _write(
    outputs: Floats,
    features: Integers,
    effects: Floats,
    positive: int,
    threshold: float,
    toward: int,
    keeps_negative: bool,
    reasons: int,
    answers: Floats,
) -> tuple[bool, bool]:
    """Gives whether the outputs are all finite, and whether the effects are."""
    slots, rows = features.shape
    if not _are_finite(outputs):
        return False, False
    choice = _choose(outputs, positive, threshold)
    for row in each_row(rows):
        answers[Slot.CHOICE.value, row] = choice[row]
        answers[Slot.VALUE.value, row] = outputs[choice[row], row]
        answers[Slot.POSITIVE.value, row] = outputs[positive, row]
    about = choice if toward < 0 else np.full(rows, toward)
    signed = _effects_on(about, effects, len(effects) < len(outputs))
    if not _are_finite(signed):
        return True, False
    places = min(slots, reasons)
    _rank(signed, features, toward >= 0, keeps_negative, places, answers[Slot.REASONS.value :])
    return True, True


@_write.uses
def _are_finite(values: Floats) -> bool:
    are_finite = np.ones(values.shape[1], np.bool_)
    for at in range(len(values)):
        for row in each_row(len(are_finite)):
            are_finite[row] &= np.isfinite(values[at, row])
    return bool(are_finite.all())


@_write.uses
def _choose(outputs: Floats, positive: int, threshold: float) -> Integers:
    """The first of the highest outputs or, with a threshold, one of two by the positive one."""
    rows = outputs.shape[1]
    choice, highest = np.zeros(rows, np.int64), outputs[0].copy()
    for output in range(1, len(outputs)):
        for row in each_row(rows):
            choice[row] = np.maximum(choice[row], output * (outputs[output, row] > highest[row]))
            highest[row] = np.fmax(highest[row], outputs[output, row])
    if not np.isnan(threshold):
        for row in each_row(rows):
            choice[row] = (outputs[positive, row] >= threshold) == positive
    return choice


@_write.uses
def _effects_on(about: Integers, effects: Floats, is_second_alone: bool) -> Floats:
    """Each row's effects on one output, as [slot, row]."""
    picked = np.empty(effects.shape[1:])
    for slot in range(len(picked)):
        if is_second_alone:
            for row in each_row(len(about)):
                picked[slot, row] = effects[0, slot, row] * (2 * np.int32(about[row]) - 1)
        else:
            for row in each_row(len(about)):
                picked[slot, row] = effects[about[row], slot, row]
    return picked


@_write.uses
def _rank(
    effects: Floats,
    features: Integers,
    only_positive: bool,
    keeps_negative: bool,
    places: int,
    reasons: Floats,
) -> None:
    """Maxima and minima over all slots need no branch, so they run on vectors."""
    slots, rows = effects.shape
    sizes, largest, first = np.empty((slots, rows)), np.empty(rows), np.empty(rows, np.int64)
    for slot in range(slots):
        for row in each_row(rows):
            size = effects[slot, row] if only_positive else np.abs(effects[slot, row])
            sizes[slot, row] = size * (size >= SMALLEST_REASON)
    if only_positive and keeps_negative:  # in order of size, and all below the smallest reason
        for slot in range(slots):
            for row in each_row(rows):
                size = -effects[slot, row]
                sizes[slot, row] += size * _BELOW_ANY_REASON * (size >= SMALLEST_REASON)
    for place in range(places):
        for row in each_row(rows):
            largest[row], first[row] = 0.0, _PASSED_OVER
        for slot in range(slots):
            for row in each_row(rows):
                largest[row] = np.fmax(largest[row], sizes[slot, row])
        for slot in range(slots):
            for row in each_row(rows):
                is_smaller = sizes[slot, row] * TIE < largest[row]
                order = is_smaller * _PASSED_OVER | features[slot, row] << _BITS | slot
                first[row] = np.minimum(first[row], order)
        for row in each_row(rows):
            feature, own = first[row] >> _BITS, first[row] & MAX_FEATURES - 1
            is_reason = np.int64(largest[row] > 0)
            reasons[2 * place, row] = feature + 1 + (1 - is_reason) * MAX_FEATURES
            reasons[2 * place + 1, row] = effects[own, row] * _NAN_OR_ONE[is_reason]
            sizes[own, row] = -1.0
