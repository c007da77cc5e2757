{% import "values/text.sql" as text %}

{# A folder named like g=1 adds a column only to a pattern of files, as in a partitioned table. #}
{% macro parquet(pattern, is_one_file) %}
select * from read_parquet({{ pattern }}, union_by_name = true{% if is_one_file %}, hive_partitioning = false{% endif %})
{% endmacro %}

{% macro json(pattern, is_one_file) %}
select * from read_json({{ pattern }}, sample_size = -1, union_by_name = true{% if is_one_file %}, hive_partitioning = false{% endif %})
{% endmacro %}

{% macro pandas_sample() %}
select current_setting('pandas_analyze_sample')
{% endmacro %}

{% macro set_pandas_sample(rows) %}
set pandas_analyze_sample = {{ rows }}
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

{# A column of both text and numbers is typed JSON, in which text would keep its quotes. #}
{% macro unwrapped(query, types) %}
select
{% for column, type in types.items() %}
    {{ column | name }}{% if type == "JSON" %} ->> '$' as {{ column | name }}{% endif %},
{% endfor %}
from ({{ query }})
{% endmacro %}
