{% import "sources/values/text.sql" as text %}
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

{# The rows that meet a condition and, if rows have weights, the sums of those and of their squares. #}
{% macro tally(name, is_weighted) -%}
count_if({{ caller() }}) as {{ name | name }}
{%- if is_weighted %},
sum(case when {{ caller() }} then weight end) as {{ (name + "_weight") | name }},
sum(case when {{ caller() }} then weight * weight end) as {{ (name + "_squared_weight") | name }}
{%- endif %}
{%- endmacro %}

{# Counts for each combination of these columns' values as they are spelled. A regression's rows are
   selected by their side of `middle`. #}
{% macro count_groups(matched, exact, columns, target, favourable, errors_about, middle, is_weighted, limit) %}
with counted as (
    select
        own_period, {% for column in columns %}{{ column | name }}, {% endfor +%}
        {% call tally("row_count", is_weighted) %}true{% endcall %},
        {% call tally("matched_rows", is_weighted) %}actual is not null{% endcall %},
{% if target.labels %}
        {% call tally("selected_rows", is_weighted) %}predicted = {{ favourable }}{% endcall %},
        {% call tally("actual_positives", is_weighted) %}actual = {{ errors_about }}{% endcall %},
        {% call tally("actual_negatives", is_weighted) %}actual <> {{ errors_about }}{% endcall %},
        {% call tally("false_negatives", is_weighted) %}actual = {{ errors_about }} and predicted <> {{ errors_about }}{% endcall %},
        {% call tally("false_positives", is_weighted) %}actual <> {{ errors_about }} and predicted = {{ errors_about }}{% endcall +%}
{% else %}
        {% call tally("selected_rows", is_weighted) %}(predicted > {{ middle }}) = {{ favourable == 1 }}{% endcall %},
        {% call metrics.total(is_weighted) %}predicted - actual{% endcall %} as error,
        {% call metrics.total(is_weighted) %}abs(predicted - actual){% endcall %} as absolute_error,
        {% call metrics.total(is_weighted) %}(predicted - actual) * (predicted - actual){% endcall %} as squared_error
{% endif %}
    from (select *, case when is_judged then outcome end as actual from {{ matched }})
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
