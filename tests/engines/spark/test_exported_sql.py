"""A model that is exported as SQL, run by Spark with no UDF."""

import os

import export_cases as cases
import pytest
from exported import in_spark

# Spark takes seconds to plan each query, so the slower cases run only on request.
TABLES, CASES = ["adult", "hour"], [cases.awkward_names, cases.refused_values]
if os.environ.get("TRUSTSQL_TEST_ALL_EXPORTS"):
    TABLES, CASES = list(cases.REAL), [*CASES, cases.spellings, cases.derived_features]


@pytest.fixture
def engines(spark):
    yield [("spark", in_spark(spark))]
    spark.catalog.dropTempView("batch")  # it would hide another test's table
    spark.catalog.dropTempView('`order "by`')


@pytest.mark.parametrize("name", TABLES)
def test_the_real_tables_and_the_parity_gates_rows(wh, engines, real_data, name):
    cases.real_table(wh, engines, real_data, name)


@pytest.mark.parametrize("case", CASES)
def test_awkward_rows(wh, engines, case):
    case(wh, engines)
