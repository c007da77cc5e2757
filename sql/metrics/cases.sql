{% import "sources/values/coding.sql" as coding %}
{% import "metrics/performance.sql" as metrics %}

{# A version's holdout as a scored table, decided by a threshold if there is one. #}
{% macro holdout_as_scored(holdout, target, threshold) %}
{% set made = ["prediction", "probability", "positive_probability"] %}
select
    columns(lambda title: lower(title) not in {{ made }} and not starts_with(title, '_trust_')),
{% if threshold is not none %}
    cast({{ target.labels }} as {{ target.sql_type | safe }}[])[
        case when _trust_positive_probability >= {{ threshold }} then {{ target.positive + 1 }} else {{ 2 - target.positive }} end
    ] as prediction,
    case
        when _trust_positive_probability >= {{ threshold }} then _trust_positive_probability
        else 1 - _trust_positive_probability
    end as probability
{% else %}
    _trust_prediction as prediction
    {% if target.labels %}, _trust_probability as probability{% endif +%}
{% endif %}
{% if target.task == "binary" %}, _trust_positive_probability as positive_probability{% endif +%}
from {{ holdout }}
{% endmacro %}

{# From a scored table: the columns that metrics need, but for `actual`. #}
{% macro answer_columns(target, prediction, bounds, job) -%}
{% if target.labels %}{{ coding.code(prediction) }}{% else %}prediction{% endif %} as predicted
{%- if target.task == "binary" %}, positive_probability as score
{%- elif job is not none %}, trustsql_answer({{ job }}, row(
    {%- for bound in bounds %}cast({{ coding.code(bound) }} as double){% if not loop.last %}, {% endif %}{% endfor -%}
)).rest as scores
{%- endif %}
{%- endmacro %}

{# For a scored table that holds its own outcomes. An unknown label is a class of its own. #}
{% macro with_own_outcomes(scored, target, outcome, answer_columns, condition, segment) %}
select {{ metrics.position(target, outcome) }} as actual, {{ answer_columns }}, {{ segment }} as segment
from {{ scored }}
where {{ condition }}
{% endmacro %}
