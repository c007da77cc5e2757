import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from support import version_of

from trustsql.models.prediction import remote_job
from trustsql.udfs.question import Question
from trustsql.udfs.remote import FailedReasonsError


@pytest.fixture
def job(shop):
    made = remote_job(shop.session.engine, version_of(shop, "churn"), Question(2, positive=1))
    shop.close()  # a worker has no catalog
    return made


def test_a_worker_loads_a_model_once_for_all_of_its_tasks(job):
    first, second = (pickle.loads(pickle.dumps(job)) for _ in range(2))
    assert first.model() is second.model()


def test_a_worker_of_another_release_is_refused(job):
    with pytest.raises(RuntimeError, match="same release"):
        replace(job, release="0.0.1").model()


def test_failed_reasons_are_raised_and_can_then_be_skipped(job, monkeypatch):
    columns = [pa.array(column) for column in job.stored.check_rows.T]
    whole = np.column_stack(job(*columns).flatten()[:-1])
    monkeypatch.setattr(job.model(), "contrast", lambda *_: 1 / 0)
    with pytest.raises(FailedReasonsError, match="ZeroDivisionError"):
        job(*columns)
    bare = np.column_stack(replace(job, skips_reasons=True)(*columns).flatten()[:-1])
    np.testing.assert_allclose(bare[:, :3], whole[:, :3])
    assert np.isfinite(whole[:, 3:]).any()
    assert np.isnan(bare[:, 3:]).all()
