{% macro attach(path, name) %}
attach {{ path }} as {{ name | name }} (read_write, storage_version 'v1.4.0');
{% endmacro %}

{% macro detach(name) %}
detach database if exists {{ name | name }}
{% endmacro %}

{% macro rows(table, withheld) %}
select columns(lambda title: not list_contains(cast({{ withheld }} as varchar[]), title)) from {{ table }}
{% endmacro %}

{% macro into_database(table, rows) %}
create schema if not exists {{ table.database | name }}.{{ table.schema | name }};
create table {{ table }} as {{ rows }}
{% endmacro %}

{% macro into_parquet(path, rows) %}
copy ({{ rows }}) to {{ path }} (format parquet)
{% endmacro %}
