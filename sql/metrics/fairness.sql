{% import "sources/values/text.sql" as text %}
{% import "metrics/matching.sql" as matching %}
{% import "metrics/performance.sql" as metrics %}
{% from "sources/features/keys.sql" import as_number_or_null as number %}

{% macro survey(rows, column) %}
with found as (select distinct {{ column | name }} as value from {{ rows }})
select
    count(*) as different,
    count(try_cast(value as double)) as numbers,
    count(*) filter (not {{ text.is_marker(text.trimmed("value" | name)) }}) as valued
from found
{% endmacro %}

{% macro quartiles(rows, column) %}
select percentile_disc([0.25, 0.5, 0.75]) within group (order by {{ number(column) }}) from {{ rows }}
{% endmacro %}

{# The position of a number's band; each band holds its lower edge. #}
{% macro band(column, edges) -%}
case
{% for edge in edges %}
    when {{ number(column) }} < {{ edge }} then {{ loop.index0 }}
{% endfor %}
    when {{ number(column) }} is not null then {{ edges | length }}
end
{%- endmacro %}

{% macro decisions(rows, column, limit) %}
select {{ text.trimmed("value" | name) }} as spelling, {{ text.match_key("value" | name) }} as match_key, row_count
from (select {{ column | name }} as value, count(*) as row_count from {{ rows }} group by 1)
order by row_count desc, spelling
limit {{ limit }}
{% endmacro %}

{% macro match_key(value) %}
select {{ text.match_key("value" | name) }} from (select {{ value }} as value)
{% endmacro %}

{# `spellings` maps each value of the column to whether it is the favourable decision. #}
{% macro is_granted(column, spellings) -%}
case {{ text.trimmed(column | name) }}{% for spelling, is_favourable in spellings.items() %} when {{ spelling }} then {{ is_favourable }}{% endfor %} end
{%- endmacro %}

{# The scored rows with a column of the outcomes. `pairs` has each key on the two sides. An
   outcome from a day before the run's first is of an earlier case with the same key. #}
{% macro with_decisions(scored, source, column, pairs, moment, as_of) %}
select scored.*, decided._trust_decision as {{ column | name }}, decided._trust_decision_count
from {{ scored }} as scored
left join (
    select
{% for _, theirs in pairs %}
        {{ theirs }} as _trust_key{{ loop.index }},
{% endfor %}
        min({{ column | name }}) as _trust_decision,
        count(distinct {{ column | name }}) as _trust_decision_count
    from {{ source }}
{% if moment is not none and as_of is not none %}
    where coalesce({{ moment }} >= date_trunc('day', {{ as_of }}), true)
{% endif %}
    group by all
) as decided
    on {% for ours, _ in pairs %}{{ ours }} = decided._trust_key{{ loop.index }}{% if not loop.last %} and {% endif %}{% endfor +%}
{% endmacro %}

{% macro count_conflicts(rows) %}
select count(*) from {{ rows }} where _trust_decision_count > 1
{% endmacro %}

{# The rows that meet a condition and, if rows have weights, the sums of those and of their squares. #}
{% macro tally(name, is_weighted, is_tallied) -%}
{% set condition = caller() %}
{% call matching.count_where(is_tallied) %}{{ condition }}{% endcall %} as {{ name | name }}
{%- if is_weighted %},
sum(case when {{ caller() }} then weight end) as {{ (name + "_weight") | name }},
sum(case when {{ caller() }} then weight * weight end) as {{ (name + "_squared_weight") | name }}
{%- endif %}
{%- endmacro %}

{# Counts for each combination of these columns' values as they are spelled. A regression's rows are
   selected by their side of `middle`. With `has_decisions`, `is_granted` says which rows are, and
   those that have no decision are left out. #}
{% macro count_groups(matched, exact, columns, target, favourable, has_decisions, has_answers, errors_about, middle, is_weighted, is_tallied, limit) %}
{% set answer %}{% if target.labels %}predicted = {{ favourable }}{% else %}(predicted > {{ middle }}) = {{ favourable == 1 }}{% endif %}{% endset %}
with counted as (
    select
        own_period, {% for column in columns %}{{ column | name }}, {% endfor +%}
        {% call tally("row_count", is_weighted, is_tallied) %}true{% endcall %},
        {% call tally("matched_rows", is_weighted, is_tallied) %}actual is not null{% endcall %},
        {% call tally("selected_rows", is_weighted, is_tallied) %}{% if has_decisions %}is_granted{% else %}{{ answer }}{% endif %}{% endcall %},
{% if has_decisions and has_answers and target.labels %}
        {% call tally("model_selected_rows", is_weighted, is_tallied) %}{{ answer }}{% endcall %},
        {% call tally("overrides", is_weighted, is_tallied) %}is_granted <> ({{ answer }}){% endcall %},
        {% call tally("overrides_in_favour", false, is_tallied) %}is_granted and not ({{ answer }}){% endcall %},
{% endif %}
{% if target.labels %}
        {% call tally("actual_positives", is_weighted, is_tallied) %}actual = {{ errors_about }}{% endcall %},
        {% call tally("actual_negatives", is_weighted, is_tallied) %}actual <> {{ errors_about }}{% endcall %},
        {% call tally("false_negatives", is_weighted, is_tallied) %}actual = {{ errors_about }} and predicted <> {{ errors_about }}{% endcall %},
        {% call tally("false_positives", is_weighted, is_tallied) %}actual <> {{ errors_about }} and predicted = {{ errors_about }}{% endcall +%}
{% else %}
        {% call metrics.total(is_weighted) %}predicted - actual{% endcall %} as error,
        {% call metrics.total(is_weighted) %}abs(predicted - actual){% endcall %} as absolute_error,
        {% call metrics.total(is_weighted) %}(predicted - actual) * (predicted - actual){% endcall %} as squared_error
{% endif %}
    from (select *, case when is_judged and predicted is not null then outcome end as actual from {{ matched }})
{% if has_decisions %}
    where is_granted is not null
{% endif %}
    group by own_period, {% for column in columns %}{{ column | name }}{% if not loop.last %}, {% endif %}{% endfor +%}
)
select
    * exclude ({% for column in columns %}{{ column | name }}, {% endfor %}),
    [{% for column in columns %}{{ text.group_key(column | name, exact[loop.index0]) }}, {% endfor %}] as match_keys,
    [{% for column in columns %}{{ text.trimmed(column | name) }}, {% endfor %}] as spellings
from counted
order by row_count desc, spellings
limit {{ limit }}
{% endmacro %}
