{% import "sources/values/text.sql" as text %}
{% import "sources/values/coding.sql" as coding %}
{% import "sources/features/weights.sql" as weights %}

{% macro later_by(moment, duration) -%}
({{ moment }} + to_months({{ duration.months }}) + to_seconds({{ duration.seconds }}))
{%- endmacro %}

{# A row per key and time. `low` and `high` differ where outcomes conflict, and are NULL where the
   outcome still is. A value that is no label of the model's is coded as unseen, or as infinity.
   The label `ever` wins over others of the same key and time, but not over an unknown one. #}
{% macro outcomes(source, target, keys, outcome, present_means, moment, latest_by, ever, may_repeat) %}
{% set group %}{% for key in keys %}_trust_key{{ loop.index }}, {% endfor %}_trust_at{% endset %}
with read as (
    select
{% for key in keys %}
        {{ key }} as _trust_key{{ loop.index }},
{% endfor %}
        cast({{ moment }} as timestamp) as _trust_at,
        {{ latest_by }} as _trust_order,
{% if outcome is none %}
        {{ present_means }} as _trust_outcome
{% elif target.labels %}
        nullif({{ coding.code(outcome) }}, {{ target.column.input.missing_code }}) as _trust_outcome
{% else %}
        nullif({{ coding.code(outcome) }}, cast('nan' as double)) as _trust_outcome
{% endif %}
    from {{ source }}
),
latest as (
    select * from read
{% if latest_by is not none %}
    qualify rank() over (partition by {{ group }} order by _trust_outcome is null, _trust_order desc nulls last) = 1
{% endif %}
)
{% if may_repeat and ever is not none %}
{% set unknown = target.labels | length %}
{% set so_far %}over (partition by {% for key in keys %}_trust_key{{ loop.index }}{% if not loop.last %}, {% endif %}{% endfor %} order by _trust_at nulls last){% endset %}
select
    {{ group }},
    case when has_occurred and high < {{ unknown }} then {{ ever }} else low end as low,
    case when has_occurred and high < {{ unknown }} then {{ ever }} else high end as high,
    max(case when has_occurred then _trust_at end) {{ so_far }} as _trust_occurred_at,
    max(case when high = {{ unknown }} then _trust_at end) {{ so_far }} as _trust_unknown_at
from (
    select
        {{ group }},
        min(_trust_outcome) as low,
        max(_trust_outcome) as high,
        bool_or(_trust_outcome = {{ ever }}) as has_occurred
    from latest
    group by {{ group }}
)
{% elif may_repeat %}
select {{ group }}, min(_trust_outcome) as low, max(_trust_outcome) as high
from latest
group by {{ group }}
{% else %}
select {{ group }}, _trust_outcome as low, _trust_outcome as high from latest
{% endif %}
{% endmacro %}

{# Each scored row with its outcome, if it has one, and whether it may be judged. #}
{% macro match(scored, keys, outcomes, case_columns, carried, as_of, horizon, now, by_day, is_timed, was_fitted, is_observed, absent_means, ever, unknown, may_repeat, limit) %}
{% set after_start %}{% if horizon %}>{% else %}>={% endif %} _trust_from{% endset %}
with scored as (
    select
{% for key in keys %}
        {{ key }} as _trust_key{{ loop.index }},
{% endfor %}
{% for column, expression in carried.items() %}
        {{ expression }} as {{ column | name }},
{% endfor %}
        {{ case_columns }},
        {{ as_of }} as _trust_from,
        {{ later_by(as_of, horizon) }} as _trust_until,
        {{ was_fitted }} as is_fitted,
        coalesce(
{{ is_observed }}
        , false) as is_observed
    from {{ scored }}
),
outcomes as ({{ outcomes }}),
joined as (
    select
        scored.*,
{% for bound in ["low", "high"] %}
{% if is_timed and ever is not none %}
        case
            when _trust_unknown_at {{ after_start }} then {{ unknown }}
            when _trust_occurred_at {{ after_start }} then {{ ever }}
            else {{ bound | name }}
        end as {{ bound | name }},
{% else %}
        {{ bound | name }},
{% endif %}
{% endfor %}
        outcomes._trust_key1 is not null as has_key,
        {% for key in keys %}scored._trust_key{{ loop.index }} is not null and {% endfor %}true as is_keyed,
        outcomes._trust_key1 is not null
{% if is_timed %}
            and _trust_at {{ after_start }}
{% endif %}
            as is_found
    from scored
    {% if is_timed %}asof {% endif %}left join outcomes
        on {% for key in keys %}scored._trust_key{{ loop.index }} = outcomes._trust_key{{ loop.index }}{% if not loop.last %} and {% endif %}{% endfor +%}
{% if is_timed %}
        {# The latest outcome up to the horizon, whose last day counts whole. Never a later one. #}
        and {% if by_day %}_trust_until + interval 1 day >{% else %}_trust_until >={% endif %} _trust_at
{% endif %}
)
select
    * exclude (
        {% for key in keys %}_trust_key{{ loop.index }}, {% endfor %}_trust_from, _trust_until, is_observed, low, high, is_keyed, is_found
    ),
    _trust_until <= {{ now }} as is_mature,
    is_mature and is_observed and not is_fitted as is_judged,
    case when is_found then high when is_keyed then {{ absent_means }} end as outcome
{% if may_repeat %}
    , case
        when is_found and low <> high
        then concat_ws(', '{% for key in keys %}, _trust_key{{ loop.index }}{% endfor %})
    end as conflict
{% endif %}
from joined
{% if limit is not none %}limit {{ limit }}{% endif %}
{% endmacro %}

{# An outcome with no time is harmless only if being absent says the same. #}
{% macro timing(outcomes, absent_means) %}
select
    max(_trust_at) filter (year(_trust_at) < 3000) as latest,
    count(high) filter (_trust_at is null and high is distinct from {{ absent_means }}) as undated
from ({{ outcomes }})
{% endmacro %}

{# Equal rows as one, without their scores. Counting them as they leave the join spares writing them. #}
{% macro tallied(matched, carried, may_repeat) %}
select
    {% for column in carried %}{{ column | name }}, {% endfor +%}
    predicted, is_fitted, is_mature, is_judged, has_key, outcome,{% if may_repeat %} conflict,{% endif +%}
    count(*) as repeats
from ({{ matched }})
group by all
{% endmacro %}

{% macro count_where(is_tallied) -%}
{% if is_tallied %}cast(coalesce(sum(case when {{ caller() }} then repeats end), 0) as bigint)
{%- else %}count(*) filter ({{ caller() }}){% endif %}
{%- endmacro %}

{% macro overview(matched, target, may_repeat, is_tallied) %}
select
    {% call count_where(is_tallied) %}true{% endcall %} as scored_rows,
    {% call count_where(is_tallied) %}is_judged and outcome is not null{% endcall %} as matched_rows,
    {% call count_where(is_tallied) %}is_fitted{% endcall %} as fitted_rows,
    {% call count_where(is_tallied) %}not is_mature{% endcall %} as immature_rows,
    {% call count_where(is_tallied) %}is_judged and outcome is null{% endcall %} + immature_rows as awaited_rows,
    {% call count_where(is_tallied) %}has_key{% endcall %} as keyed_rows,
{% if may_repeat %}
    {% call count_where(is_tallied) %}conflict is not null{% endcall %} as conflicts,
    min(conflict) as conflict,
{% else %}
    0 as conflicts,
    '' as conflict,
{% endif %}
    {% call count_where(is_tallied) %}{% if target.labels %}outcome = {{ target.labels | length }}{% else %}abs(outcome) = cast('inf' as double){% endif %}{% endcall %} as unknown_rows
from {{ matched }}
{% endmacro %}

{% macro cases(matched, without_answer=none) -%}
(
    select * exclude (outcome), outcome as actual from {{ matched }}
    where is_judged and outcome is not null{% if without_answer is not none %} and predicted <> {{ without_answer }}{% endif +%}
)
{%- endmacro %}

{# Rows and outcomes for each predicted class or, with `split_by`, for each side of a column's middle. #}
{% macro coverage(matched, split_by, middle, by=[], is_tallied=false) %}
select
    {% for column in by %}{{ column | name }}, {% endfor +%}
    {% if split_by %}cast({{ split_by | name }} > {{ middle }} as integer){% else %}predicted{% endif %} as answer,
    {% call count_where(is_tallied) %}true{% endcall %} as scored_rows,
    {% call count_where(is_tallied) %}not is_mature{% endcall %} as immature_rows,
    {% call count_where(is_tallied) %}is_judged{% endcall %} as judged_rows,
    {% call count_where(is_tallied) %}is_judged and outcome is not null{% endcall %} as matched_rows
from {{ matched }}
group by all
order by all
{% endmacro %}

{% macro median(matched, column, is_weighted) %}
{% if is_weighted %}
select ({{ weights.quantiles(matched, column | name, "weight" | name, [0.5]) }})[1]
{% else %}
select median({{ column | name }}) from {{ matched }}
{% endif %}
{% endmacro %}

{% macro without_outcomes(scored, case_columns, carried) %}
select
{% for column, expression in carried.items() %}
    {{ expression }} as {{ column | name }},
{% endfor %}
    {{ case_columns }},
    false as is_fitted, true as is_mature, true as is_judged, cast(null as integer) as outcome,
    false as has_key
from {{ scored }}
{% endmacro %}

{# For each answer, how many judged rows have an outcome other than `absent`, and how many should. #}
{% macro events_by_answer(matched, target, absent, has_probabilities) %}
select
    cast(predicted as integer) as predicted,
    count(*) as row_count,
    count(*) filter (outcome <> {{ absent }}) as events,
{% if not has_probabilities %}
    0e0 as expected
{% elif target.task == "binary" %}
    sum({% if absent == target.positive %}1 - {% endif %}score) as expected
{% else %}
    sum(1 - scores[{{ absent + 1 }}]) as expected
{% endif %}
from {{ matched }}
where is_judged and outcome is not null and predicted is not null
group by 1
order by 1
{% endmacro %}
