import pytest
from support import refused


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("default_order", "descending"),
        ("default_null_order", "nulls_first"),
        ("default_collation", "nocase"),
        ("integer_division", "true"),
    ],
)
def test_a_setting_that_changes_what_sql_means_is_refused_until_it_is_reset(shop, name, value):
    shop.sql(f"set {name} = '{value}'")
    with refused("unsupported", f"reset {name}"):
        shop.score("churn", "customers", "scored")
    shop.sql(f"reset {name}")
    assert shop.score("churn", "customers", "scored").row_count == 600


def test_a_table_function_names_the_setting_too(shop):
    shop.sql("set default_order = 'desc'")
    with refused("unsupported", "reset default_order"):
        shop.sql("from trust.predict('churn', 'customers')").fetchall()
