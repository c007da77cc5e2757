"""Chooses the reason codes of each row's decline letter."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trustsql.coded_rows import Array, Floats, Input
from trustsql.udfs.answers import SMALLEST_REASON, TIE, Slot, write_answers, write_decisions
from trustsql.udfs.batches import FIELDS
from trustsql.udfs.model import Model
from trustsql.udfs.question import Letter, Question
from trustsql.udfs.scorer import Scorer


def scorer_for(model: Model, question: Question, **options: Any) -> Scorer:
    """A scorer that also writes letters, if the question asks for them."""
    return (_LetterScorer if question.letter else Scorer)(model, question, **options)


class _LetterScorer(Scorer):
    """Adds a slot for each place in the letter, after the reasons: its wording, counted from 1."""

    def __init__(self, model: Model, question: Question, **options: Any) -> None:
        super().__init__(model, question, **options)
        self._first = Slot.REASONS + 2 * question.reasons
        self._slots = max(self._first + (question.letter.length if question.letter else 0), FIELDS)

    def _answer(self, rows: Floats) -> Floats:
        question, answers = self.question, np.full((self._slots, len(rows)), np.nan)
        if question.has_effects and not self.reasons_failure:
            try:
                self._explain(rows, answers)
                return answers
            except Exception as failure:
                if not self._survive_failed_reasons:
                    raise
                self.reasons_failure = failure
        write_decisions(question, self.model.predict(rows), answers)
        return answers

    def _explain(self, rows: Floats, answers: Floats) -> None:
        letter, toward = self.question.letter, self.question.toward
        contrast = self.model.contrast(rows, rows.shape[1])  # a code's sum needs every feature
        write_answers(self.question, contrast, answers)
        declined = np.flatnonzero(answers[Slot.CHOICE] == toward)
        if letter and toward is not None and len(declined):
            if len(contrast.effects) < contrast.outputs.shape[1]:  # only the second class's
                effects = contrast.effects[0][:, declined] * (2 * toward - 1)
            else:
                effects = contrast.effects[toward][:, declined]
            is_missing = _is_missing(self.model.inputs, rows[declined])
            places = slice(self._first, self._first + letter.length)
            answers[places, declined] = choose_wordings(letter, effects, is_missing) + 1


def _is_missing(inputs: Sequence[Input], rows: Floats) -> Array:
    """As [feature, row]."""
    codes = [np.nan if each.categories is None else each.missing_code for each in inputs]
    return np.asarray(np.isnan(rows) | (rows == codes)).T


def choose_wordings(letter: Letter, effects: Floats, is_missing: Array) -> Floats:
    """Each row's wordings as [place, row], with NaN in unused places. Inputs are [feature, row].

    Codes are ranked by the sum of their features' effects, and only positive sums count. A code
    takes the wording of its feature with the largest effect.
    """
    features, rows = len(effects), np.arange(effects.shape[1])
    codes = np.array(letter.code_of_wording)
    shape = (codes.max() + 1, len(rows))
    sums, largest, leading = np.zeros(shape), np.zeros(shape), np.zeros(shape, np.int64)
    for feature, effect in enumerate(effects):
        wording = feature + features * (is_missing[feature] & (not letter.is_format_1))
        own = (codes[wording], rows)
        sums[own] += effect
        leading[own] = np.where(effect > largest[own] * TIE, wording, leading[own])
        largest[own] = np.maximum(largest[own], effect)
    sizes = largest if letter.is_format_1 else sums
    sizes[(sizes < SMALLEST_REASON) | (largest < SMALLEST_REASON)] = 0
    chosen = np.full((letter.length, len(rows)), np.nan)
    for place in range(min(letter.length, features)):
        most = sizes.max(axis=0)
        best = (np.where(sizes * TIE >= most, leading % features, features).argmin(axis=0), rows)
        chosen[place] = np.where(most > 0, leading[best], np.nan)
        sizes[best] = 0
    return chosen
