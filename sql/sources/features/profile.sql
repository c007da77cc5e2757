{% import "sources/values/text.sql" as text %}
{% import "sources/values/coding.sql" as coding %}
{% import "sources/features/weights.sql" as weights %}

{# Each different value that is not missing, the commonest first. #}
{% macro spellings(source, column, limit) %}
with counted as (
    {# Through `min`, or DuckDB would test every row for what the last `where` asks. #}
    select min({{ column | name }}) as value, count(*) as row_count
    from (select {{ column | name }} from {{ source }})
    group by {{ column | name }}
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

{# For each request, the quantiles and the range of its column, leaving out any value `without`. #}
{% macro numbers(source, bounds, requests, weight) %}
with coded as ({{ coding.coded(source, bounds) }})
{% for bound, shares, without in requests %}
{% set value = ("_f%d" % loop.index0) | name %}
select
    {{ loop.index0 }} as position,
{% if weight is none %}
    percentile_disc({{ shares }}) within group (order by {{ value }}) as quantiles,
{% else %}
    {% set coded %}{% if without is none %}{{ coding.code(bound) }}{% else %}nullif({{ coding.code(bound) }}, {{ without }}){% endif %}{% endset %}
    ({{ weights.quantiles(source, coded, weight, shares) }}) as quantiles,
{% endif %}
    min({{ value }}) as minimum,
    max({{ value }}) as maximum,
    coalesce(bool_and({{ value }} in (0, 1)), false) as is_flag
from coded
where not isnan({{ value }}){% if without is not none %} and {{ value }} <> {{ without }}{% endif +%}
{% if not loop.last %}union all{% endif +%}
{% endfor %}
order by position
{% endmacro %}

{# For each column, the weight at its median, and the weight and number of its other values. #}
{% macro at_the_median(source, bounds, weight) %}
with coded as (
    select {{ coding.columns(bounds) }}, {% if weight is none %}1e0{% else %}{{ weight }}{% endif %} as _trust_weight
    from {{ source }}
)
select
{% for bound in bounds %}
    {% set value, median = ("_f%d" % loop.index0) | name, bound.feature.typical %}
    sum(case when {{ value }} = {{ median }} then _trust_weight end) as at{{ loop.index0 }},
    sum(case when {{ value }} <> {{ median }} and not isnan({{ value }}) then _trust_weight end) as apart{{ loop.index0 }},
    count_if({{ value }} <> {{ median }} and not isnan({{ value }})) as other_rows{{ loop.index0 }}{% if not loop.last %},{% endif +%}
{% endfor %}
from coded
where _trust_weight > 0
{% endmacro %}
