{% import "engines/fragments.sql" as engine %}

{% macro names(columns) %}
{% for column in columns %}{{ column | name }}{% if not loop.last %}, {% endif %}{% endfor %}
{% endmacro %}

{% macro matches(where) %}
true{% for column, value in where.items() %} and {{ column | name }} is not distinct from {{ value }}{% endfor %}
{% endmacro %}

{% macro insert(table, columns, rows) %}
insert into {{ table }} ({{ names(columns) }})
values
{% for row in rows %}
    ({% for value in row %}{{ value }}{% if not loop.last %}, {% endif %}{% endfor %}){% if not loop.last %},{% endif +%}
{% endfor %}
{% endmacro %}

{% macro update(table, where, values) %}
update {{ table }}
set {% for column, value in values.items() %}{{ column | name }} = {{ value }}{% if not loop.last %}, {% endif %}{% endfor +%}
where {{ matches(where) }}
{% endmacro %}

{% macro delete(table, where) %}
delete from {{ table }} where {{ matches(where) }}
{% endmacro %}

{# What an update leaves in a table or, with no values, a delete. #}
{% macro after_change(table, columns, condition, values) %}
{% if values %}
select
{% for column in columns %}
    {% if column in values %}case when {{ condition }} then {{ values[column] }} else {{ column | name }} end as {% endif %}{{ column | name }},
{% endfor %}
from {{ table }}
{% else %}
select * from {{ table }} where not coalesce({{ condition }}, false)
{% endif %}
{% endmacro %}

{% macro select(table, where={}, order_by=[]) %}
select * from {{ table }} where {{ matches(where) }}
{% if order_by %} order by {{ names(order_by) }}{% endif %}
{% endmacro %}

{% macro create(table, query, kind="table" | safe) %}
create {% if table.database == "temp" %}temporary {% endif %}{{ kind }} {{ table }} as
{{ query }}
{% endmacro %}

{% macro append(table, query) %}
insert into {{ table }} by name
{{ query }}
{% endmacro %}

{% macro drop(table, kind="table" | safe) %}
drop {{ kind }} if exists {{ table }}
{% endmacro %}

{% macro describe(relation) %}
describe select * from {{ relation }}
{% endmacro %}

{% macro row_count(relation) %}
select count(*) from {{ relation }}
{% endmacro %}

{# Every table and view, those that a bare name would reach first. #}
{% macro listing(name=none) %}
with relations as (
    select database_name, schema_name, table_name as name, false as is_view from duckdb_tables()
    union all
    select database_name, schema_name, view_name, true from duckdb_views() where not internal
)
select *, in_search_path(database_name, schema_name) as is_on_path
from relations
{% if name is not none %}
where lower(name) = lower({{ name }})
{% endif %}
order by database_name <> 'temp', database_name <> current_database(), schema_name <> current_schema()
{% endmacro %}

{% macro place() %}
select
    current_database() as database_name,
    current_schema() as schema_name,
    (select list([database_name, schema_name]) from duckdb_schemas()) as schemas
{% endmacro %}

{% macro fingerprint(table, columns, run_id=none) %}
select count(*) as row_count, {{ engine.fingerprint(columns) }} as fingerprint, {{ engine.hash_probe() }} as hash_probe
from {{ table }}
{% if run_id is not none %}where run_id = {{ run_id }}{% endif %}
{% endmacro %}

{% macro negated(condition) -%}
not ({{ condition }})
{%- endmacro %}

{% macro no_rows(columns) %}
select {% for column, type in columns.items() %}cast(null as {{ type }}) as {{ column | name }}, {% endfor +%}
where false
{% endmacro %}

{% macro first_rows(table, limit) %}
select * from {{ table }} limit {{ limit }}
{% endmacro %}

{% macro database_path(database) %}
select path from duckdb_databases() where database_name = {{ database }}
{% endmacro %}
