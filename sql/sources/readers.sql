{% import "values/text.sql" as text %}

{% macro parquet(pattern) %}
select * from read_parquet({{ pattern }}, union_by_name = true)
{% endmacro %}

{% macro json(pattern) %}
select * from read_json({{ pattern }}, sample_size = -1, union_by_name = true)
{% endmacro %}

{% macro one_row(row) %}
select
{% for column, value in row.items() %}
    cast({{ value }} as varchar) as {{ column | name }},
{% endfor %}
{% endmacro %}

{# Cells are trimmed text, in columns c0, c1... Empty rows are dropped. #}
{% macro delimited(pattern, layout) %}
{% set positions = range(layout.names | length) %}
with lines as (
    select * from read_csv(
        {{ pattern }},
        auto_detect = false,
        header = false,
        hive_partitioning = false,
        skip = {{ layout.header_line }},
        delim = {{ layout.separator }},
        quote = '"',
        escape = '"',
        columns = { {% for at in positions %}c{{ at }}: 'varchar', {% endfor %} }
    )
),
cells as (
    select
    {% for at in positions %}
        nullif({{ text.trimmed(("c%d" % at) | name) }}, '') as c{{ at }},
    {% endfor %}
    from lines
)
select * from cells
where false{% for at in positions %} or c{{ at }} is not null{% endfor %}
{% endmacro %}
