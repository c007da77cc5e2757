import numpy as np
import pytest

from trustsql.engines.functions import running
from trustsql.udfs.batches import FIELDS, to_answers, to_matrix


@pytest.mark.parametrize("slots", [FIELDS, FIELDS + 4])
@pytest.mark.parametrize("rows", [1, 7, 64, 2_051])
def test_each_slot_reaches_sql_in_its_own_row_and_nan_as_null(wh, slots, rows):
    expected = np.random.default_rng(0).choice([np.nan, 0.0, 0.5, -2.0], (slots, rows))

    def job(batch):
        return to_answers(expected[:, to_matrix(batch)[:, 0].astype(int)])

    with running(job) as number:
        found = wh.connection.sql(
            f"select unnest(trustsql_answer({number}, row(range::double))) from range({rows})"
        ).fetchall()
    assert [[*fields, *rest] for *fields, rest in found] == np.where(
        np.isnan(expected), None, expected
    ).T.tolist()
