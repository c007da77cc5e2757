{% import "sources/values/text.sql" as text %}

{% macro survey(source, column) %}
with found as (
    select {{ text.trimmed(column | name) }} as value, count(*) as row_count
    from (select {{ column | name }} from {{ source }})
    group by {{ column | name }}
),
read as (
    select
        value,
        row_count,
        try_cast(value as double) as number,
        {{ text.match_key("value" | name) }} as match_key,
        {{ text.is_marker("value" | name) }} as is_marker
    from found
    where value is not null
)
select
    coalesce(sum(row_count) filter (match_key is not null), 0) as filled_rows,
    coalesce(sum(row_count) filter (not is_marker), 0) as valued_rows,
    coalesce(sum(row_count) filter (not is_marker and number is not null), 0) as number_rows,
    count(distinct match_key) as different,
    count(distinct number) filter (not is_marker) as different_numbers,
    coalesce(bool_or(regexp_matches(value, '^0\d+$')), false) as has_leading_zero,
    coalesce(bool_and(number = floor(number)) filter (not is_marker), false) as is_whole,
    max(number) filter (not is_marker) - min(number) filter (not is_marker) as span,
    coalesce(bool_and(regexp_matches(value, '\d')) filter (not is_marker), false) as has_digits
from read
{% endmacro %}

{# The same for a column of a numeric type, which need not be read as text. #}
{% macro survey_numbers(source, column) %}
with found as (
    select cast({{ column | name }} as double) as number, count(*) as row_count
    from (select {{ column | name }} from {{ source }})
    where not isnan(cast({{ column | name }} as double))
    group by {{ column | name }}
)
select
    coalesce(sum(row_count), 0) as filled_rows,
    coalesce(sum(row_count), 0) as valued_rows,
    coalesce(sum(row_count), 0) as number_rows,
    count(*) as different,
    count(distinct number) as different_numbers,
    false as has_leading_zero,
    coalesce(bool_and(number = floor(number)), false) as is_whole,
    max(number) - min(number) as span,
    count(*) > 0 as has_digits
from found
{% endmacro %}
