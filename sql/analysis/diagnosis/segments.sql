{% import "sources/values/coding.sql" as coding %}
{% import "analysis/diagnosis/rows.sql" as rows %}

{# A number as people write it. One with many digits stays a DOUBLE, which a DECIMAL might not equal. #}
{% macro number(value) -%}
{% if value == value | int and value | abs < 1e15 %}{{ value | int }}
{%- elif value | string | length < 12 %}{{ value | string | safe }}
{%- else %}{{ value }}{% endif %}
{%- endmacro %}

{# A condition on a number. NaN is above every number, so `above` may have to exclude it. #}
{% macro test(value, condition, guards_nan=true) -%}
{% if condition.test == "equals" %}{{ value }} = {{ number(condition.value) }}
{%- elif condition.test == "at_most" %}{{ value }} <= {{ number(condition.value) }}
{%- elif condition.test == "above" %}{{ value }} > {{ number(condition.value) }}{% if guards_nan %} and not isnan({{ value }}){% endif %}
{%- elif condition.test == "between" %}{{ value }} > {{ number(condition.value) }} and {{ value }} <= {{ number(condition.high) }}
{%- else %}isnan({{ value }}){% endif %}
{%- endmacro %}

{# Over scored rows, with the feature read as the model reads it. #}
{% macro exact(bound, condition) -%}
{{ test(coding.code(bound), condition) }}
{%- endmacro %}

{% macro compared(bound, condition, guards_nan) -%}
{% set value %}{% if bound.is_exact_number or bound.sql_type == "FLOAT" %}{{ bound.plain_value }}{% else %}try_cast({{ bound.plain_value }} as double){% endif %}{% endset %}
{{ test(value, condition, guards_nan) }}
{%- endmacro %}

{% macro spelled(bound, texts, or_null) -%}
{% set value %}{% if bound.sql_type == "VARCHAR" %}{{ bound.value }}{% else %}cast({{ bound.value }} as varchar){% endif %}{% endset %}
{% set is_listed %}{{ value }} {% if texts | length == 1 %}= {{ texts[0] }}{% else %}in ({% for text in texts %}{{ text }}{% if not loop.last %}, {% endif %}{% endfor %}){% endif %}{% endset %}
{% if not texts %}{{ bound.value }} is null
{%- elif or_null %}({{ bound.value }} is null or {{ is_listed }})
{%- else %}{{ is_listed }}{% endif %}
{%- endmacro %}

{% macro spellings(rows, bound, condition, limit) %}
select cast({{ bound.value }} as varchar) as spelling, count(*) as row_count
from {{ rows }}
where {{ condition }}
group by 1
order by 2 desc, 1
limit {{ limit }}
{% endmacro %}

{% macro differing(rows, one, other) %}
select count(*) from {{ rows }} where coalesce({{ one }}, false) <> coalesce({{ other }}, false)
{% endmacro %}

{# Over coded rows. #}
{% macro coded(conditions) -%}
{% for each in conditions %}{{ test(("_f%d" % each.position) | name, each) }}{% if not loop.last %} and {% endif %}{% endfor %}
{%- endmacro %}

{% macro cases_outside(cases, segments) -%}
(select * from {{ cases }} where {% for conditions in segments %}({{ coded(conditions) }}) is not true{% if not loop.last %} and {% endif %}{% endfor %})
{%- endmacro %}

{% macro excepting(condition, others) -%}
{{ condition }}{% for other in others %} and ({{ other }}) is not true{% endfor %}
{%- endmacro %}

{# A segment's loss, and its outputs and outcomes: those of one class, or a regression's. #}
{% macro outcomes(cases, target, features, draws, conditions, column) %}
select
    {{ rows.sizes() }},
    sum(weight * loss) as total,
{% if target.labels %}
    sum(weight * {{ ("_output%d" % column) | name }}) as expected,
    sum(case when outcome = {{ column }} then weight else 0e0 end) as observed
{% else %}
    sum(weight * predicted) as expected,
    sum(weight * outcome) as observed
{% endif %}
from ({{ rows.sample(cases, target, features, draws) }})
where {{ coded(conditions) }}
{% endmacro %}

{# One scan gives the sums for every combination of the candidates. #}
{% macro sums(cases, candidates, slope, searched_below) %}
with marked as (
    select
{% for conditions in candidates %}
        case when {{ coded(conditions) }} then 1 else 0 end as is_in_{{ loop.index }},
{% endfor %}
        case when draw < {{ searched_below }} then 1 else 0 end as was_searched,
        weight,
        loss,
        loss - ({{ slope }}) * difficulty as adjusted
    from {{ cases }}
)
select
    {% for _ in candidates %}is_in_{{ loop.index }}, {% endfor %}was_searched,
    {{ rows.sizes() }},
    sum(weight * loss) as total,
    sum(weight * loss * loss) as squares,
    sum(weight * adjusted) as adjusted_total,
    sum(weight * adjusted * adjusted) as adjusted_squares
from marked
group by {% for _ in candidates %}is_in_{{ loop.index }}, {% endfor %}was_searched
{% endmacro %}
