"""A model that is exported as SQL, run by Spark with no UDF."""

import export_cases as cases
import pytest
from exported import in_spark


@pytest.fixture
def engines(spark):
    yield [("spark", in_spark(spark))]
    spark.catalog.dropTempView("batch")  # it would hide another test's table
    spark.catalog.dropTempView('`order "by`')


@pytest.mark.parametrize("name", cases.REAL)
def test_the_real_tables_and_the_parity_gates_rows(wh, engines, real_data, name):
    cases.real_table(wh, engines, real_data, name)


@pytest.mark.parametrize(
    "case", [cases.awkward_names, cases.spellings, cases.refused_values, cases.derived_features]
)
def test_awkward_rows(wh, engines, case):
    case(wh, engines)
