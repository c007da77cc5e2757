{% import "sources/values/text.sql" as text %}
{% import "sources/values/coding.sql" as coding %}
{% import "sources/features/weights.sql" as weights %}

{# Each different value that is not missing, the commonest first. #}
{% macro spellings(source, column, limit) %}
with counted as (
    select {{ column | name }} as value, count(*) as row_count
    from {{ source }}
    group by 1
),
keyed as (
    select
        {{ text.match_key("value" | name) }} as match_key,
        {{ text.trimmed("value" | name) }} as category,
        value,
        row_count
    from counted
)
select
    match_key,
    category,
    cast(value as varchar) as spelling,
    row_count,
    row_number() over (
        order by case when typeof(value) = 'VARCHAR' then lower(category) end, value
    ) as sort_position
from keyed
where match_key is not null
order by row_count desc, value
limit {{ limit }}
{% endmacro %}

{% macro numbers(source, bounds, weight) %}
{% set shares = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9] %}
with coded as ({{ coding.coded(source, bounds) }})
{% for bound in bounds %}
select
    {{ loop.index0 }} as position,
{% if weight is none %}
    percentile_disc([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
        within group (order by _f{{ loop.index0 }}) as deciles,
{% else %}
    ({{ weights.quantiles(source, coding.code(bound), weight, shares) }}) as deciles,
{% endif %}
    coalesce(bool_and(_f{{ loop.index0 }} in (0, 1)), false) as is_flag
from coded
where not isnan(_f{{ loop.index0 }})
{% if not loop.last %}union all{% endif +%}
{% endfor %}
order by position
{% endmacro %}
