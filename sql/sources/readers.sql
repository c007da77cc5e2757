{% import "sources/values/text.sql" as text %}
{% set blank = "[-=_\\x{2013}\\x{2014}\\s\\pZ\\x00]*" %}

{# A folder named like g=1 adds a column only to a pattern of files, as in a partitioned table. #}
{% macro parquet(pattern, is_one_file) %}
select * from read_parquet({{ pattern }}, union_by_name = true{% if is_one_file %}, hive_partitioning = false{% endif %})
{% endmacro %}

{# The columns that are FLOAT in some of a pattern's files and DOUBLE in others, with the former files. #}
{% macro mixed_floats(pattern) %}
select
    arg_min(path_in_schema, file_name) as name,
    list(distinct file_name) filter (type = 'FLOAT') as float_files
from parquet_metadata({{ pattern }})
where not contains(path_in_schema, ', ')
group by lower(path_in_schema)
having bool_or(type = 'FLOAT') and bool_or(type = 'DOUBLE')
{% endmacro %}

{# DuckDB widens FLOAT 0.35 to 0.3499999940395355. Through text it is 0.35, as in its file alone. #}
{% macro parquet_of_mixed_floats(pattern, columns) %}
select * exclude (_trust_file) replace (
{% for column in columns %}
    case
        when list_contains([{% for file in column.float_files %}{{ file }}, {% endfor %}], _trust_file)
        then cast(cast(cast({{ column.name | name }} as float) as varchar) as double)
        else {{ column.name | name }}
    end as {{ column.name | name }},
{% endfor %}
)
from read_parquet({{ pattern }}, union_by_name = true, filename = '_trust_file')
{% endmacro %}

{% macro json(pattern, is_one_file, types=none) %}
select * from read_json(
    {{ pattern }},
{% if types %}
    format = 'auto',
    columns = { {% for column, type in types.items() %}{{ column | name }}: {{ type }}, {% endfor %} }
{% else %}
    sample_size = -1,
    union_by_name = true
{% endif %}
{% if is_one_file %}    , hive_partitioning = false{% endif +%}
)
{% endmacro %}

{% macro are_iso_dates(query, columns) %}
select
{% for column in columns %}
    coalesce(bool_and(regexp_matches(cast({{ column | name }} as varchar), '^\d{4}-')), true) as is_iso_{{ loop.index }},
{% endfor %}
from ({{ query }})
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

{% macro subquery(query) -%}
({{ query }})
{%- endmacro %}

{# The columns that only some of a pattern's files have. Files with no rows do not count. #}
{% macro partial_columns(kind, pattern) %}
with present as (
{% if kind == "parquet" %}
    select distinct file_name as file, split_part(path_in_schema, ', ', 1) as name
    from parquet_metadata({{ pattern }})
    where row_group_num_rows > 0
{% else %}
    select distinct filename as file, unnest(json_keys(json)) as name
    from read_json_objects({{ pattern }}, format = 'auto', filename = true, hive_partitioning = false)
{% endif %}
),
names as (select lower(name) as key, min(name) as name from present group by 1),
files as (select distinct file from present)
select names.name, count(*) as files, min(files.file) as example
from names
cross join files
anti join present on present.file = files.file and lower(present.name) = names.key
group by names.name
order by names.name
{% endmacro %}

{% macro delimited(pattern, layout, skip) %}
select * from read_csv(
    {{ pattern }},
    auto_detect = false,
    header = false,
    hive_partitioning = false,
    skip = {{ skip }},
    delim = {{ layout.separator }},
    quote = '"',
    escape = '"',
    new_line = '\n',
    columns = { {% for at in range(layout.names | length) %}c{{ at }}: 'varchar', {% endfor %} }
)
{% endmacro %}

{# Deletes the rows that hold no data, and says of each what it held. #}
{% macro delete_fillers(cells, names) %}
{% set positions = range(names | length) %}
{% set whole_row %}concat({% for at in positions %}c{{ at }}, {% endfor %}''){% endset %}
delete from {{ cells }}
where case
    when regexp_full_match(coalesce(c0, ''), {{ blank }})
        then regexp_full_match({{ whole_row }}, {{ blank }})
    when contains(c0, {{ names[0] }}) and {{ positions | length }} > 1
        then [{% for at in positions %}trim(coalesce(c{{ at }}, ''), ' ' || chr(65279)), {% endfor %}] = {{ names }}
    else false
end
returning case
    when not regexp_full_match({{ whole_row }}, {{ blank }}) then 'repeating the header'
    when regexp_matches({{ whole_row }}, '[^\s\pZ\x00]') then 'of only dashes'
    else 'of only empty cells'
end as kind
{% endmacro %}

{# The first and the last row, if there are any. A marker of a missing value is NULL. #}
{% macro ends(cells, width) %}
with ends as (
    select rowid as place, [{% for at in range(width) %}c{{ at }}, {% endfor %}] as row
    from {{ cells }}
    where rowid in (select unnest([min(rowid), max(rowid)]) from {{ cells }})
),
read as (
    select place, list_transform(row, lambda cell:
        case when not {{ text.is_marker(text.trimmed("cell" | name)) }} then {{ text.trimmed("cell" | name) }} end
    ) as row
    from ends
)
select arg_min(row, place) as first, arg_max(row, place) as last from read having count(*) > 0
{% endmacro %}

{# A column of both text and numbers is typed JSON, in which text would keep its quotes. #}
{% macro unwrapped(query, types) %}
select
{% for column, type in types.items() %}
    {{ column | name }}{% if type == "JSON" %} ->> '$' as {{ column | name }}{% endif %},
{% endfor %}
from ({{ query }})
{% endmacro %}
