{# The tables that keep users' rows have a number or a hash in their names, and may have any column. #}
{% macro tables_with_model(database) %}
select table_name
from duckdb_columns()
semi join duckdb_tables() using (database_name, schema_name, table_name)
where database_name = {{ database }}
    and schema_name = 'trust'
    and column_name = 'model'
    and regexp_full_match(table_name, '_[a-z_]+')
    and not regexp_full_match(table_name, '_outcomes_[a-f]{16}')
order by table_name
{% endmacro %}

{% macro has_rows(tables, model) %}
select false{% for table in tables %} or exists (select 1 from {{ table }} where model = {{ model }}){% endfor +%}
{% endmacro %}

{# The user's views and macros that have this text as a value. #}
{% macro quoting(database, quoted) %}
with definitions as (
    select database_name, schema_name, view_name as name, sql as text from duckdb_views() where not internal
    union all
    select database_name, schema_name, function_name, macro_definition from duckdb_functions() where not internal
)
select distinct schema_name, name
from definitions
where database_name = {{ database }} and schema_name <> 'trust' and contains(text, {{ quoted }}) and contains(text, 'trust')
order by all
{% endmacro %}
