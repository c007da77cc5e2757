"""One job's UDF: a struct of coded values in, a list of answer slots out."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
import pyarrow as pa

from trustsql.udfs.inputs import Floats
from trustsql.udfs.model import Contrast, Model
from trustsql.udfs.question import Question
from trustsql.udfs.ranking import rank

# Bounds a batch's what-if matrix when a model has hundreds of features.
_CELLS_PER_STEP = 1 << 16


class Slot(IntEnum):
    """The layout of an answer. Each reason takes two slots: its feature from 1, then its effect."""

    CHOICE = 0  # the position of the class given
    VALUE = 1  # its probability, or a regression's prediction
    POSITIVE = 2
    REASONS = 3


class Scorer:
    """Answers batches from any thread. A reason that is not there has the effect 0."""

    def __init__(
        self,
        model: Model,
        question: Question,
        *,
        survive_failed_reasons: bool = False,
        admit: Callable[[Floats], bool] = lambda rows: True,
        advance: Callable[[int], None] = lambda rows: None,
    ) -> None:
        self.model = model
        self.question = question
        self.reasons_failure: Exception | None = None
        self._survive_failed_reasons = survive_failed_reasons
        self._admit = admit
        self._advance = advance

    def __call__(self, batch: pa.Array) -> pa.Array:
        return to_lists(self.answer(to_matrix(batch)))

    def answer(self, rows: Floats) -> Floats:
        """The answers for coded rows, as [row, slot]."""
        answers = np.zeros((len(rows), Slot.REASONS + 2 * self.question.reasons))
        if not self._admit(rows):  # an error would abort the transaction that must find the cause
            return answers
        step = _CELLS_PER_STEP // rows.shape[1]
        for start in range(0, len(rows), step):
            self._fill(answers[start : start + step], rows[start : start + step])
        self._advance(len(rows))
        return answers

    def _fill(self, answers: Floats, rows: Floats) -> None:
        question, contrast = self.question, self._contrast(rows)
        outputs = self.model.predict(rows) if contrast is None else contrast.outputs
        if not np.isfinite(outputs.sum()):
            raise ArithmeticError(
                "The model's answer is not a finite number for some rows. Look for extreme values."
            )
        choice = question.decide(outputs)
        answers[:, Slot.CHOICE] = choice
        answers[:, Slot.VALUE] = outputs[np.arange(len(rows)), choice]
        answers[:, Slot.POSITIVE] = outputs[:, question.positive or 0]
        if contrast is not None:
            is_directed = question.toward is not None
            effects = contrast.effects_on(
                np.full_like(choice, question.toward) if is_directed else choice
            )
            rank(effects, contrast.features, is_directed, answers[:, Slot.REASONS :])

    def _contrast(self, rows: Floats) -> Contrast | None:
        if not (self.question.reasons and self.question.has_probabilities) or self.reasons_failure:
            return None
        try:
            contrast = self.model.contrast(rows, self.question.reasons)
            if not np.isfinite(contrast.effects.sum()):
                raise ArithmeticError("the model has no answer at some typical values")
        except Exception as failure:
            if not self._survive_failed_reasons:
                raise
            self.reasons_failure = failure
            return None
        return contrast


# These avoid pyarrow's usual conversions, which import pandas when it is installed.
def to_matrix(batch: pa.Array) -> Floats:
    """From a struct of doubles to [row, feature]. A NULL becomes NaN."""
    columns = pa.RecordBatch.from_struct_array(batch)
    return np.asarray(columns.to_tensor(null_to_nan=True, row_major=False))


def to_lists(matrix: Floats) -> pa.Array:
    cells = pa.py_buffer(np.ascontiguousarray(matrix))
    values = pa.Array.from_buffers(pa.float64(), matrix.size, [None, cells])
    offsets = pa.py_buffer(np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32))
    return pa.Array.from_buffers(
        pa.list_(pa.float64()), len(matrix), [None, offsets], children=[values]
    )
