{# The columns in `as_text` have types that Parquet would change. #}
{% macro write(query, columns, as_text, path) %}
copy (
    select
{% for column in columns %}
        {% if column in as_text %}cast({{ column | name }} as varchar){% else %}{{ column | name }}{% endif %} as c{{ loop.index }},
{% endfor %}
    from ({{ query }})
) to {{ path }} (format parquet, compression zstd)
{% endmacro %}

{% macro read(path, columns) %}
select
{% for column, type in columns.items() %}
    cast(c{{ loop.index }} as {{ type }}) as {{ column | name }},
{% endfor %}
from read_parquet({{ path }}, hive_partitioning = false)
{% endmacro %}

{# A long run of one value takes almost no room in Parquet, so each value counts as 4 bytes or more. #}
{% macro size(path) %}
select
    (select num_rows from parquet_file_metadata({{ path }})) as row_count,
    (
        select coalesce(sum(greatest(total_uncompressed_size, 4 * num_values)), 0)
        from parquet_metadata({{ path }})
    ) as byte_count
{% endmacro %}

{# The largest difference between two tables' answers, row by row. #}
{% macro answer_gap(before, after, columns) %}
select max(greatest(0e0{% for column in columns %}, abs(after.{{ column | name }} - before.{{ column | name }}){% endfor %}))
from {{ before }} as before
positional join {{ after }} as after
{% endmacro %}
