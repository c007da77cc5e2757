{% macro described(database, names) %}
select
    table_name as name,
    list(column_name order by column_index) as columns,
    table_name in (select view_name from duckdb_views() where database_name = {{ database }} and schema_name = 'trust') as is_view
from duckdb_columns()
where database_name = {{ database }} and schema_name = 'trust' and table_name in {{ names }}
group by table_name
{% endmacro %}

{% macro on_table(table, kind, about) %}
comment on {{ kind }} {{ table }} is {{ about }}
{% endmacro %}

{% macro on_columns(table, comments) %}
{% for column, about in comments.items() %}
comment on column {{ table }}.{{ column | name }} is {{ about }};
{% endfor %}
{% endmacro %}
