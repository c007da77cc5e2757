"""The UDF that gives every output of a model: each class's probability."""

import pyarrow as pa

from trustsql.udfs.model import Model
from trustsql.udfs.scorer import to_lists, to_matrix


def all_outputs(model: Model, batch: pa.Array) -> pa.Array:
    return to_lists(model.predict(to_matrix(batch)))
