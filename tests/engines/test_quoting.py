import pickle

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlglot import exp

from trustsql.engines import templates
from trustsql.engines.quoting import Sql, TableName, identifier, literal

AWKWARD = 'it\'s <b> & "c"'
SALES, PEOPLE = TableName("shop", "main", "sales"), TableName("shop", "marts", "people")


def rendered(template, **values):
    return templates._environment("shop").from_string(template).render(values)


@pytest.mark.parametrize(
    "mix",
    [
        lambda sql: sql + AWKWARD,
        lambda sql: AWKWARD + sql,
        lambda sql: sql % AWKWARD,
        lambda sql: sql % (AWKWARD,),
        lambda sql: sql.format(AWKWARD),
        lambda sql: sql.format_map({}),
        lambda sql: sql.join([sql, AWKWARD]),
        lambda sql: rendered("{{ sql ~ text }}", sql=sql, text=AWKWARD),
        lambda sql: rendered("{{ [sql, text] | join(', ') }}", sql=sql, text=AWKWARD),
    ],
)
def test_plain_text_cannot_be_mixed_into_sql(mix):
    with pytest.raises(TypeError, match="SQL"):
        mix(Sql("select %s"))


def test_sql_is_combined_with_sql_unchanged():
    test = Sql("1 < 2 and 'a&b' <> ") + literal(AWKWARD)
    query = Sql("select %s") % Sql(", ").join([test, literal(AWKWARD)])
    assert isinstance(query, Sql)
    assert duckdb.sql(str(query)).fetchall() == [(True, AWKWARD)]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_a_template_quotes_values_and_names_once(text):
    macro = "{% macro named(x) %}{{ x }} as {{ x | name }}{% endmacro %}"
    found = duckdb.sql(str(rendered(macro + "select {{ named(text) }}", text=text)))
    assert (found.columns, found.fetchall()) == ([text], [(text,)])


def test_a_constant_in_a_template_is_quoted_like_any_value():
    assert rendered("""{{ "it's <" }}, {{ none }}, {{ 0.5 }}""") == "'it''s <', null, 0.5e0"


def test_sql_remembers_the_tables_that_are_written_into_it():
    inner = rendered(
        "{% macro from_() %}from {{ caller() }}{% endmacro %}"
        "{% set unused %}{{ people }}{% endset %}"
        "{% call from_() %}{{ sales }}{% endcall %} where x = {{ people.name }}",
        sales=SALES,
        people=PEOPLE,
    )
    assert inner.tables == {SALES}
    outer = rendered("from ({{ inner }}), ", inner=Sql(inner.strip())) + PEOPLE.sql
    assert pickle.loads(pickle.dumps(outer)).tables == {SALES, PEOPLE}
    assert inner.tables == {SALES}
    assert not identifier("sales").tables
    assert not literal(str(outer)).tables


@given(st.text(st.sampled_from("a'\"\\\n\t`$é ")))
def test_quoting_is_sqlglots(text):
    assert literal(text) == exp.Literal.string(text).sql("duckdb")
    assert identifier(text + "a") == exp.to_identifier(text + "a", quoted=True).sql("duckdb")
