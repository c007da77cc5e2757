{% import "sources/values/coding.sql" as coding %}
{% import "metrics/performance.sql" as metrics %}

{# The threshold rule in SQL. udfs/answers.py has it for a predictor, whose reasons depend on it. #}
{% macro is_positive(score, threshold, lower_is_positive) -%}
{{ score }} {% if lower_is_positive %}<={% else %}>={% endif %} {{ threshold }}
{%- endmacro %}

{% macro label(target) -%}
cast({{ target.labels }} as {{ target.sql_type | safe }}[])[{{ caller() }} + 1]
{%- endmacro %}

{# A scored table's answer columns, from SQL for a two-class score. With no threshold, a probability
   gives the more probable class (the first of the two at a tie), and a ranking gives no class. #}
{% macro two_classes(target, score, threshold, lower_is_positive) -%}
{% set probability %}{% if lower_is_positive %}(1 - {{ score }}){% else %}{{ score }}{% endif %}{% endset %}
{% set chosen %}
{% if threshold is not none %}{{ is_positive(score, threshold, lower_is_positive) }}
{%- else %}{{ probability }} {% if target.positive %}>{% else %}>={% endif %} 0.5e0{% endif %}
{% endset %}
{% if target.is_ranking and threshold is none %}
    cast(null as {{ target.sql_type | safe }}) as prediction,
{% else %}
    {% call label(target) %}case when {{ chosen }} then {{ target.positive }} else {{ 1 - target.positive }} end{% endcall %} as prediction,
{% endif %}
{% if target.is_ranking %}
    cast(null as double) as probability, cast(null as double) as positive_probability
{% else %}
    case when {{ chosen }} then {{ probability }} else 1 - {{ probability }} end as probability,
    {{ probability }} as positive_probability
{% endif %}
{%- endmacro %}

{% macro numbers(bounds) %}{% for bound in bounds %}{{ coding.code(bound) }}{% if not loop.last %}, {% endif %}{% endfor %}{% endmacro %}

{# The rows of a predictor's stored holdout as a scored table, decided by a threshold if there is one. #}
{% macro from_predictions(rows, columns, target, threshold) %}
select
{% for column in columns if column.lower() not in ["prediction", "probability", "positive_probability"] and not column.startswith("_trust_") %}
    {{ column | name }},
{% endfor %}
{% if threshold is not none %}
    {{ two_classes(target, "_trust_positive_probability" | name, threshold, false) }}
{% else %}
    _trust_prediction as prediction
    {% if target.labels %}, _trust_probability as probability{% endif +%}
    {% if target.task == "binary" %}, _trust_positive_probability as positive_probability{% endif +%}
{% endif %}
from {{ rows }}
{% endmacro %}

{# Rows that hold their own score as a scored table. `names` maps each column to its name there. #}
{% macro from_scores(rows, names, target, scores, given_label, threshold, lower_is_positive, run) %}
select
{% for column, kept in names.items() %}
    {{ column | name }} as {{ kept | name }},
{% endfor %}
{% if given_label %}
    {% call label(target) %}{{ coding.code(given_label) }}{% endcall %} as prediction,
    {% if scores %}{{ coding.code(scores[0]) }}{% else %}cast(null as double){% endif %} as probability
    {% if target.task == "binary" %}, cast(null as double) as positive_probability{% endif +%}
{% elif target.task == "binary" %}
    {{ two_classes(target, coding.code(scores[0]), threshold, lower_is_positive) }}
{% elif target.labels %}
    {% call label(target) %}list_position([{{ numbers(scores) }}], greatest({{ numbers(scores) }})) - 1{% endcall %} as prediction,
    greatest({{ numbers(scores) }}) as probability
{% else %}
    {{ coding.code(scores[0]) }} as prediction
{% endif %}
{% if run %}
    {% if target.labels %}, cast({{ threshold }} as double) as threshold_applied{% endif +%}
    , {{ run.version }} as model_version, cast({{ run.run_id }} as bigint) as run_id
{% endif %}
from {{ rows }}
{% endmacro %}

{% macro count_other_labels(rows, label) %}
select count_if({{ coding.code(label) }} >= {{ label.feature.input.unseen_code }}) from {{ rows }}
{% endmacro %}

{# How many rows have a score that is missing, not a finite number, or outside 0 to 1; and how many
   have probabilities that do not add up to 1. #}
{% macro survey_scores(rows, scores) %}
select
    [
{% for bound in scores %}
        {% set score = ("_f%d" % loop.index0) | name %}
        [count_if(isnan({{ score }})), count_if(abs({{ score }}) = cast('inf' as double)), count_if({{ score }} < 0 or ({{ score }} > 1 and not isnan({{ score }})))],
{% endfor %}
    ] as faults,
    count_if(abs(-1{% for _ in scores %} + {{ ("_f%d" % loop.index0) | name }}{% endfor %}) > {{ 0.0051 * scores | length }}) as not_adding_up
from ({{ coding.coded(rows, scores) }})
{% endmacro %}

{# From a scored table: the columns of sql/metrics/performance.sql, but for `actual`. #}
{% macro case_columns(target, prediction, scores, lower_is_positive, class_probabilities, weight) -%}
{% if target.is_ranking %}
nullif({{ coding.code(prediction) }}, {{ target.column.input.missing_code }}) as predicted,
{% if lower_is_positive %}-{% endif %}{{ coding.code(scores[0]) }} as score
{%- elif target.task == "binary" %}{{ coding.code(prediction) }} as predicted, positive_probability as score
{%- elif target.labels %}{{ coding.code(prediction) }} as predicted
    {%- if class_probabilities is not none %}, {{ class_probabilities }} as scores
    {%- elif scores %}, [{{ numbers(scores) }}] as scores{% endif %}
{%- else %}prediction as predicted
{%- endif %}
{%- if weight is not none %}, {{ weight }} as weight{% endif %}
{%- endmacro %}

{# For a scored table that holds its own outcomes. An unknown label is a class of its own.
   `given_score` is the score as a threshold sees it. #}
{% macro with_own_outcomes(scored, target, outcome, case_columns, given_score, condition, segment) %}
select
    {{ metrics.position(target, outcome) }} as actual,
    {{ case_columns }},
    {% if given_score %}{{ coding.code(given_score) }} as given_score,{% endif +%}
    {{ segment }} as segment
from {{ scored }}
where {{ condition }}
{% endmacro %}
