{% import "sources/values/coding.sql" as coding %}

{% macro is_given(prediction, position) -%}
{{ coding.code(prediction) }} = {{ position }}
{%- endmacro %}

{% macro meeting(rows, condition) -%}
select * from {{ rows }} where (
{{ condition }}
)
{%- endmacro %}

{% macro count_meeting(rows, condition) %}
select count(*) from ({{ meeting(rows, condition) }})
{% endmacro %}

{# A run's rows as their `level`, which is the score or the predicted class, and `is_observed`. #}
{% macro levels(rows, level, condition, weight) -%}
(
    select
        {{ coding.code(level) }} as level,
        coalesce(
{{ condition }}
        , false) as is_observed,
        {% if weight is none %}1e0{% else %}{{ weight }}{% endif %} as weight
    from {{ rows }}
)
{%- endmacro %}

{% macro survey(levels, shares) %}
select
    percentile_disc({{ shares }}) within group (order by level) as cuts,
    min(level) as least,
    max(level) as greatest,
    min(case when is_observed then level end) as least_observed,
    max(case when is_observed then level end) as greatest_observed
from {{ levels }}
{% endmacro %}

{# `values` has one more item than `edges`, each of which is the top of a band. #}
{% macro by_band(level, edges, values) -%}
{% if edges %}
case
{% for edge in edges %}
    when {{ level }} <= {{ edge }} then {{ values[loop.index0] }}
{% endfor %}
    else {{ values[-1] }}
end
{% else %}{{ values[0] }}{% endif %}
{%- endmacro %}

{% macro observed_shares(levels, edges) %}
select band, sum(case when is_observed then weight else 0e0 end) / sum(weight) as share
from (
    select *, {{ by_band("level" | name, edges, range(edges | length + 1) | list) }} as band
    from {{ levels }}
    where weight > 0
)
group by band
{% endmacro %}

{# The holdout with each row's weight, in `column`, multiplied by its band's observed share. #}
{% macro reweighted(rows, level, edges, shares, weight, column) %}
{% set share = by_band(coding.code(level), edges, shares) %}
select
{% if weight is none %}
    *, {{ share }} as {{ column | name }}
{% else %}
    * replace ({{ weight }} * {{ share }} as {{ column | name }})
{% endif %}
from {{ rows }}
where {{ share }} > 0
{% endmacro %}

{% macro with_weight(case_columns, column) -%}
{{ case_columns }}, {{ column | name }} as weight
{%- endmacro %}
