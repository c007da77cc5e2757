{% macro facts(database) %}
select
    path,
    rtrim(tags['storage_version'], '+') as storage_version,
    (select block_size from pragma_database_size() where database_name = {{ database }}) as block_size,
    readonly as is_read_only,
    encrypted as is_encrypted,
    (select * from duckdb_connection_count()) as connections,
    current_setting('search_path') as search_path,
    current_setting('preserve_insertion_order') as keeps_order
from duckdb_databases()
where database_name = {{ database }}
{% endmacro %}

{% macro checkpoint(database) %}
checkpoint {{ database | name }}
{% endmacro %}

{% macro write_nothing(database) %}
create sequence {{ database | name }}.trust._compacting;
drop sequence {{ database | name }}.trust._compacting
{% endmacro %}

{% macro create(path, database, storage_version, block_size) %}
attach {{ path }} as {{ database | name }} (type duckdb, storage_version {{ storage_version }}, block_size {{ block_size }})
{% endmacro %}

{% macro attach(path, database) %}
attach {{ path }} as {{ database | name }} (type duckdb)
{% endmacro %}

{% macro detach(database) %}
detach database if exists {{ database | name }}
{% endmacro %}

{% macro use(database) %}
use {{ database | name }}
{% endmacro %}

{% macro set_search_path(search_path) %}
set search_path = {{ search_path }}
{% endmacro %}

{% macro keep_order(keeps_order) %}
set preserve_insertion_order = {{ keeps_order }}
{% endmacro %}

{% macro copy(database, copy) %}
copy from database {{ database | name }} to {{ copy | name }}
{% endmacro %}

{# Everything in a database but its rows. The text of an expression is left out: DuckDB writes one
   that it has read from a file differently from one that it has just parsed. #}
{% macro definitions(database) %}
with objects as (
    select database_name, 'schema' as kind, schema_name, schema_name as name, null as definition, comment
    from duckdb_schemas()
    union all
    select database_name, 'table', schema_name, table_name, null, comment from duckdb_tables()
    union all
    select database_name, 'columns of', schema_name, table_name,
        concat_ws(' ', column_index, column_name, data_type, is_nullable, column_default is null), null
    from duckdb_columns()
    semi join duckdb_tables() using (database_name, table_oid)
    union all
    select database_name, 'comments in', schema_name, table_name, column_name, comment
    from duckdb_columns()
    where comment is not null
    union all
    select database_name, 'constraints of', schema_name, table_name,
        concat_ws(' ', constraint_type, list_sort(constraint_column_names)::varchar, referenced_table), null
    from duckdb_constraints()
    union all
    select database_name, 'view', schema_name, view_name, null, comment from duckdb_views()
    union all
    select database_name, 'index', schema_name, index_name, concat_ws(' ', table_name, is_unique), comment
    from duckdb_indexes()
    union all
    select database_name, 'sequence', schema_name, sequence_name, sql, comment from duckdb_sequences()
    union all
    select database_name, 'trigger', schema_name, trigger_name, table_name, comment from duckdb_triggers()
    union all
    select database_name, 'type', schema_name, type_name, concat(logical_type, labels::varchar), comment
    from duckdb_types()
    where not internal
    union all
    select database_name, 'macro', schema_name, function_name, parameters::varchar, comment
    from duckdb_functions()
    where not internal
)
select kind, schema_name, name, definition, comment from objects where database_name = {{ database }}
{% endmacro %}

{% macro checksum(table) %}
select count(*) as row_count, sum(hash(_trust_row)) as checksum from {{ table }} as _trust_row
{% endmacro %}
