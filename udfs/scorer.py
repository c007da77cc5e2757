"""One job's UDF: a list of coded values in, a list of answer slots out."""

from collections.abc import Callable
from enum import IntEnum

import numpy as np
import pyarrow as pa

from trustsql.udfs.answers import Question, Reasons, decide, explain
from trustsql.udfs.inputs import Floats
from trustsql.udfs.model import Model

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
        advance: Callable[[int], None] = lambda rows: None,
    ) -> None:
        self.model = model
        self.question = question
        self.reasons_failure: Exception | None = None
        self._survive_failed_reasons = survive_failed_reasons
        self._advance = advance

    def __call__(self, batch: pa.Array) -> pa.Array:
        rows = _to_matrix(batch, len(self.model.inputs))
        answers = np.zeros((len(rows), Slot.REASONS + 2 * self.question.reasons))
        step = _CELLS_PER_STEP // rows.shape[1]
        for start in range(0, len(rows), step):
            self._fill(answers[start : start + step], rows[start : start + step])
        self._advance(len(rows))
        return _to_lists(answers)

    def _fill(self, answers: Floats, rows: Floats) -> None:
        outputs, reasons = self._outputs_and_reasons(rows)
        if not np.isfinite(outputs).all():
            raise ArithmeticError(
                "the model's answer is not a finite number for some rows; look for extreme values"
            )
        choice = decide(outputs, self.question)
        answers[:, Slot.CHOICE] = choice
        answers[:, Slot.VALUE] = outputs[np.arange(len(rows)), choice]
        answers[:, Slot.POSITIVE] = outputs[:, self.question.positive or 0]
        if reasons is not None:
            end = Slot.REASONS + 2 * reasons.effects.shape[1]
            answers[:, Slot.REASONS : end : 2] = reasons.features + 1
            answers[:, Slot.REASONS + 1 : end : 2] = reasons.effects

    def _outputs_and_reasons(self, rows: Floats) -> tuple[Floats, Reasons | None]:
        if self.question.reasons and self.reasons_failure is None:
            try:
                outputs, reasons = explain(self.model, rows, self.question)
                if not np.isfinite(reasons.effects).all():
                    raise ArithmeticError("the model has no answer at some typical values")
            except Exception as failure:
                if not self._survive_failed_reasons:
                    raise
                self.reasons_failure = failure
            else:
                return outputs, reasons
        return self.model.predict(rows), None


# These two work on buffers, because pyarrow's own conversions import pandas when it is installed.
def _to_matrix(batch: pa.Array, width: int) -> Floats:
    values = batch.flatten()
    flat = np.frombuffer(values.buffers()[1], np.float64, len(values), 8 * values.offset)
    return flat.reshape(len(batch), width)


def _to_lists(matrix: Floats) -> pa.Array:
    values = pa.Array.from_buffers(pa.float64(), matrix.size, [None, pa.py_buffer(matrix)])
    offsets = pa.py_buffer(np.arange(0, matrix.size + 1, matrix.shape[1], dtype=np.int32))
    return pa.Array.from_buffers(
        pa.list_(pa.float64()), len(matrix), [None, offsets], children=[values]
    )
