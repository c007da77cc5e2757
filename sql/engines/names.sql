{# Tables and views, in the order in which DuckDB tries them for a name that is not in full. #}
{% macro candidates(name=none) %}
with relations as (
    select database_name, schema_name, table_name as name, false as is_view from duckdb_tables()
    union all
    select database_name, schema_name, view_name, true from duckdb_views() where not internal
)
select
    *,
    in_search_path(database_name, schema_name) as is_on_path,
    database_name in (
        select database_name from duckdb_schemas() where in_search_path(database_name, schema_name)
    ) as is_database_on_path
from relations
{% if name is not none %}
where lower(name) = lower({{ name }})
{% endif %}
order by
    database_name <> 'temp',
    not is_on_path,
    list_position(current_schemas(false), schema_name) nulls last,
    database_name <> current_database()
{% endmacro %}

{% macro syntax_tree(query) %}
select json_serialize_sql({{ query }}, skip_null := true, skip_empty := true)
{% endmacro %}

{% macro explain_output() %}
select current_setting('explain_output')
{% endmacro %}

{% macro set_explain_output(value) %}
set explain_output = {{ value }}
{% endmacro %}

{% macro plan(query) %}
explain (format json)
{{ query }}
{% endmacro %}
