{% macro contents(database) %}
select count(*) as tables, count(*) filter (table_name = '_format') > 0 as has_format
from duckdb_tables()
where database_name = {{ database }} and schema_name = 'trust'
{% endmacro %}

{% macro create() %}
create schema if not exists {{ trust }};
create table {{ trust }}._format as select 0 as format_version
{% endmacro %}

{% macro is_read_only(database) %}
select readonly from duckdb_databases() where database_name = {{ database }}
{% endmacro %}

{% macro is_unused() %}
select
    not exists (select 1 from {{ trust }}._audit)
    and not exists (select 1 from duckdb_tables() where schema_name <> 'trust' and not temporary)
{% endmacro %}
