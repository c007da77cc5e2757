{% import "sources/values/text.sql" as text %}
{% import "sources/values/coding.sql" as coding %}

{# Each category in its commonest spelling, the commonest first. #}
{% macro categories(source, column, limit) %}
with spellings as (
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
    from spellings
),
ranked as (
    select
        match_key,
        category,
        value,
        sum(row_count) over (partition by match_key) as row_count,
        min(category) over (partition by match_key) <> max(category) over (partition by match_key) as is_merged,
        row_number() over (partition by match_key order by keyed.row_count desc, value) as place
    from keyed
    where match_key is not null
)
select
    match_key,
    category,
    cast(value as varchar) as spelling,
    row_count,
    is_merged,
    row_number() over (
        order by case when typeof(value) = 'VARCHAR' then lower(category) end, value
    ) as sort_position
from ranked
where place = 1
order by row_count desc, category
limit {{ limit }}
{% endmacro %}

{% macro numbers(source, bounds) %}
with coded as ({{ coding.coded(source, bounds) }})
{% for bound in bounds %}
select
    {{ loop.index0 }} as position,
    percentile_disc([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9])
        within group (order by _f{{ loop.index0 }}) as deciles,
    coalesce(bool_and(_f{{ loop.index0 }} in (0, 1)), false) as is_flag
from coded
where not isnan(_f{{ loop.index0 }})
{% if not loop.last %}union all{% endif +%}
{% endfor %}
order by position
{% endmacro %}
