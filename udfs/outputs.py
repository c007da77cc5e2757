"""The UDF that gives every output of a model: each class's probability."""

import numpy as np
import pyarrow as pa

from trustsql.udfs.model import Model
from trustsql.udfs.scorer import _to_lists, _to_matrix


def all_outputs(model: Model, batch: pa.Array) -> pa.Array:
    return _to_lists(np.ascontiguousarray(model.predict(_to_matrix(batch, len(model.inputs)))))
