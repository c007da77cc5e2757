import shutil

import pytest

import trustsql


@pytest.fixture(scope="session")
def empty_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("empty") / "test.duckdb"
    trustsql.connect(path).close()
    return path


@pytest.fixture
def wh(empty_file, tmp_path):
    """An empty warehouse. Copying one is quicker than making its catalog."""
    with trustsql.connect(shutil.copy(empty_file, tmp_path)) as warehouse:
        yield warehouse
