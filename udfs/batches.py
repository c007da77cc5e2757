"""How batches cross from an engine and back.

This avoids pyarrow's usual conversions, which import pandas when it is installed.
"""

from functools import lru_cache

import numpy as np
import pyarrow as pa

from trustsql.coded_rows import ANSWER_FIELDS, Floats
from trustsql.udfs.model import Model

FIELDS = ANSWER_FIELDS
_DOUBLE = pa.float64()
_LIST = pa.list_(_DOUBLE)
ANSWER = pa.struct([*((f"slot_{at + 1}", _DOUBLE) for at in range(FIELDS)), ("rest", _LIST)])


def to_matrix(batch: pa.Array) -> Floats:
    """From a struct of doubles to [row, feature]. A NULL becomes NaN."""
    columns = pa.RecordBatch.from_struct_array(batch)
    return np.asarray(columns.to_tensor(null_to_nan=True, row_major=False))


def to_answers(slots: Floats) -> pa.Array:
    """From [slot, row], with at least `FIELDS` slots, to `ANSWER`. A NaN becomes NULL."""
    cells, rows = _doubles(slots), slots.shape[1]
    fields = [cells.slice(at * rows, rows) for at in range(FIELDS)]
    rest = _lists(slots[FIELDS:].T) if len(slots) > FIELDS else _empty_lists(rows)
    return pa.Array.from_buffers(ANSWER, rows, [None], children=[*fields, rest])


def all_outputs(model: Model, batch: pa.Array) -> pa.Array:
    """Every output of a model, such as each class's probability, as an answer's `rest`."""
    return to_answers(np.pad(model.predict(to_matrix(batch)).T, ((FIELDS, 0), (0, 0))))


def _lists(matrix: Floats) -> pa.Array:
    ends = pa.py_buffer(np.arange(len(matrix) + 1, dtype=np.int32) * matrix.shape[1])
    return pa.Array.from_buffers(_LIST, len(matrix), [None, ends], children=[_doubles(matrix)])


@lru_cache(maxsize=4)
def _empty_lists(count: int) -> pa.Array:
    return _lists(np.empty((count, 0)))


def _doubles(matrix: Floats) -> pa.Array:
    cells = matrix.ravel()
    are_present = np.packbits(cells == cells, bitorder="little")
    return pa.Array.from_buffers(_DOUBLE, len(cells), [*map(pa.py_buffer, (are_present, cells))])
