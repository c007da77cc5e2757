{% import "sources/values/text.sql" as text %}
{% from "sources/features/keys.sql" import as_number_or_null as number %}

{% macro next_check() %}
select coalesce(max(check_id), 0) + 1 from {{ trust }}._fairness
{% endmacro %}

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

{# Counts for each combination of these columns' values as they are spelled. #}
{% macro count_groups(matched, columns, target, favourable, errors_about, limit) %}
with counted as (
    select
        {% for column in columns %}{{ column | name }}, {% endfor +%}
        count(*) as row_count,
{% if target.labels %}
        count_if(predicted = {{ favourable }}) as selected_rows,
        count(actual) as matched_rows,
        count_if(actual = {{ errors_about }}) as actual_positives,
        count_if(actual = {{ errors_about }} and predicted <> {{ errors_about }}) as false_negatives,
        count_if(actual <> {{ errors_about }} and predicted = {{ errors_about }}) as false_positives
{% else %}
        count_if((predicted > (select median(predicted) from {{ matched }})) = {{ favourable == 1 }}) as selected_rows,
        count(actual) as matched_rows,
        sum(predicted - actual) as error,
        sum(abs(predicted - actual)) as absolute_error,
        sum((predicted - actual) * (predicted - actual)) as squared_error
{% endif %}
    from (select *, case when is_judged then outcome end as actual from {{ matched }})
    group by {% for column in columns %}{{ column | name }}{% if not loop.last %}, {% endif %}{% endfor +%}
)
select
    * exclude ({% for column in columns %}{{ column | name }}, {% endfor %}),
    [{% for column in columns %}{{ text.match_key(column | name) }}, {% endfor %}] as match_keys,
    [{% for column in columns %}{{ text.trimmed(column | name) }}, {% endfor %}] as spellings
from counted
order by row_count desc, spellings
limit {{ limit }}
{% endmacro %}
