{% import "sources/values/text.sql" as text %}

{# `spelling` is a list of formats for try_strptime, or none for whatever a cast reads. #}
{% macro parsed(column, spelling) -%}
{% if spelling %}try_strptime({{ text.trimmed(column | name) }}, {{ spelling }})
{%- else %}case
    when regexp_matches({{ text.trimmed(column | name) }}, '^\d{4}\D.*:\d\d(\.\d+)? ?(Z|UTC|[+-][\d:]+)$')
    then timezone('UTC', try_cast({{ text.trimmed(column | name) }} as timestamptz))
    when regexp_matches({{ text.trimmed(column | name) }}, '^\d{4}\D')
    then try_cast({{ text.trimmed(column | name) }} as timestamp)
end{% endif %}
{%- endmacro %}

{% macro typed(column, has_zone) -%}
{% if has_zone %}timezone('UTC', {{ column | name }}){% else %}cast({{ column | name }} as timestamp){% endif %}
{%- endmacro %}

{# For each spelling: how many values it reads, one that it cannot, and a digest of its reading. #}
{% macro survey(source, column, spellings, last_year) %}
with found as (
    {# Through `min`, or DuckDB would test every row, rather than each different value. #}
    select value
    from (select min({{ column | name }}) as value from {{ source }} group by {{ column | name }})
    where not {{ text.is_marker(text.trimmed("value" | name)) }}
)
{% for spelling in spellings %}
select
    {{ loop.index0 }} as position,
    count(moment) as read,
    min(value) filter (moment is null) as unread,
    min(value) as example,
    min(value) filter (
        year(moment) > {{ last_year }} and not contains(value, cast(year(moment) as varchar))
    ) as lacks_century,
    bool_or(contains(value, ':')) as has_clock,
    sum(hash(value, moment)) as reading
from (select cast(value as varchar) as value, {{ parsed("value", spelling) }} as moment from found)
{% if not loop.last %}union all{% endif +%}
{% endfor %}
order by read desc, position
{% endmacro %}

{% macro extent(source, moment) %}
select min({{ moment }}) as first, max({{ moment }}) as last, count(*) - count({{ moment }}) as missing,
    coalesce(bool_and(date_trunc('day', {{ moment }}) = {{ moment }}), true) as is_by_day
from {{ source }}
{% endmacro %}
