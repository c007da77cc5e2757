import pytest
from exported import in_duckdb, in_old_duckdb, in_postgres, in_sqlite
from support import pip_install


@pytest.fixture(scope="session")
def old_duckdb(tmp_path_factory):
    """A folder that holds DuckDB 1.4."""
    folder = tmp_path_factory.mktemp("old_duckdb")
    pip_install("duckdb==1.4.*", folder)
    return folder


@pytest.fixture
def engines(postgres):
    return [("duckdb", in_duckdb), ("sqlite", in_sqlite), ("postgres", in_postgres(postgres))]


@pytest.fixture
def all_engines(engines, old_duckdb):
    """All but Spark, whose tests are with its others."""
    return [*engines, ("duckdb", in_old_duckdb(old_duckdb))]
