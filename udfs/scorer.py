"""The UDF of a scoring job. It takes a struct of coded features, and returns one of answers."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from trustsql.coded_rows import Floats
from trustsql.udfs.answers import Slot, write_answers, write_decisions
from trustsql.udfs.batches import FIELDS, to_answers, to_matrix
from trustsql.udfs.model import Model
from trustsql.udfs.question import Question

# Limits the size of a batch's matrix of effects when a model has hundreds of features.
_CELLS_PER_STEP = 1 << 16


class Scorer:
    """Scores batches. It may be called from several threads at once."""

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
        self._slots = max(Slot.REASONS + 2 * question.reasons, FIELDS)
        self._survive_failed_reasons = survive_failed_reasons
        self._admit = admit
        self._advance = advance

    def __call__(self, batch: pa.Array) -> pa.Array:
        return to_answers(self.answer(to_matrix(batch)))

    def answer(self, rows: Floats) -> Floats:
        """The answers for coded rows, as [slot, row]."""
        # A batch with invalid values gets NaN. An error here would abort the transaction, which is
        # still needed to find the invalid value.
        if not (len(rows) and self._admit(rows)):
            return np.full((self._slots, len(rows)), np.nan)
        step = max(_CELLS_PER_STEP // rows.shape[1], self.model.rows_at_once)
        parts = [self._answer(rows[start : start + step]) for start in range(0, len(rows), step)]
        self._advance(len(rows))
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def _answer(self, rows: Floats) -> Floats:
        question, answers = self.question, np.full((self._slots, len(rows)), np.nan)
        if question.reasons and question.has_probabilities and not self.reasons_failure:
            try:
                write_answers(question, self.model.contrast(rows, question.reasons), answers)
                return answers
            except Exception as failure:
                if not self._survive_failed_reasons:
                    raise
                self.reasons_failure = failure
        write_decisions(question, self.model.predict(rows), answers)
        return answers
