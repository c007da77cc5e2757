{% import "sources/values/text.sql" as text %}

{# A run's rows under their source's names, with the outcome as the target where it may be used. #}
{% macro with_outcomes(matched, names, target) %}
select
{% for carried, column in names.items() %}
    {{ carried | name }} as {{ column | name }},
{% endfor %}
    case when is_judged then
{% if target.labels %}
        cast({{ target.labels }} as {{ target.sql_type | safe }}[])[cast(outcome as integer) + 1]
{% else %}
        outcome
{% endif %}
    end as {{ target.column.name | name }}
from {{ matched }}
{% endmacro %}

{# Each row's segment, and that segment's position among bands. A value is named in its commonest
   spelling. Segments too small for any figure are pooled, so that no one person's value is stored. #}
{% macro segments(rows, row_id, attributes, missing, other, fewest) %}
with read as (
    select
{% for attribute in attributes %}
        cast({{ attribute.expression }} as varchar) as value_{{ loop.index }},
{% endfor %}
        {{ row_id | name }} as row_id
    from {{ rows }}
),
{% for attribute in attributes %}
names_{{ loop.index }} as (
    select
        value,
    {% if attribute.bands %}
        coalesce({{ attribute.bands }}[cast(value as integer) + 1], {{ missing }}) as name,
        coalesce(cast(value as integer), {{ attribute.bands | length }}) as position
    {% else %}
        case
            when match_key is null then {{ missing }}
            else first_value({{ text.trimmed("value" | name) }}) over (partition by match_key order by row_count desc, value)
        end as name,
        cast(match_key is null as integer) as position
    {% endif %}
    from (
        select *, {{ text.group_key("value" | name, attribute.exact) }} as match_key
        from (select value_{{ loop.index }} as value, count(*) as row_count from read group by 1)
    )
),
{% endfor %}
named as (
    select
        row_id,
        concat_ws(' & '{% for _ in attributes %}, names_{{ loop.index }}.name{% endfor %}) as segment,
        [0{% for _ in attributes %}, names_{{ loop.index }}.position{% endfor %}] as position
    from read
{% for _ in attributes %}
    inner join names_{{ loop.index }} on value_{{ loop.index }} is not distinct from names_{{ loop.index }}.value
{% endfor %}
),
sizes as (select segment, count(*) < {{ fewest }} as is_small from named group by segment)
select
    row_id,
    case when is_small then {{ other }} else segment end as segment,
    case when is_small then [1] else position end as position
from named
inner join sizes using (segment)
{% endmacro %}

{% macro count_segments(segments) %}
select count(distinct segment) from {{ segments }}
{% endmacro %}

{% macro rows_per_key(rows, keys) %}
select avg(row_count)
from (
    select count(*) as row_count
    from {{ rows }}
    where true{% for key in keys %} and {{ key | name }} is not null{% endfor +%}
    group by {% for key in keys %}{{ key | name }}{% if not loop.last %}, {% endif %}{% endfor +%}
)
{% endmacro %}
