{% macro database(table) %}
select
    readonly,
    exists (
        select 1 from duckdb_schemas()
        where lower(database_name) = lower({{ table.database }}) and lower(schema_name) = lower({{ table.schema }})
    ) as has_schema
from duckdb_databases()
where lower(database_name) = lower({{ table.database }})
{% endmacro %}

{% macro options(values) -%}
{% if values %}({% for name, value in values.items() %}{{ name }} {{ value }}{% if not loop.last %}, {% endif %}{% endfor %}){% endif %}
{%- endmacro %}

{% macro as_map(values) -%}
map({{ values.keys() | list }}, {{ values.values() | list }})
{%- endmacro %}

{% macro attach(path, alias, values) %}
attach if not exists {{ path }}{% if alias %} as {{ alias | name }}{% endif %} {{ options(values) }}
{% endmacro %}

{% macro create_secret(name, values) %}
create or replace temporary secret {{ name | name }} {{ options(values) }}
{% endmacro %}
