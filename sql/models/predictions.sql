{% import "sources/values/coding.sql" as coding %}

{# See udfs/batches.py, and `Slot` in udfs/answers.py. Slots count from 1 here. #}
{% set fields = answer_fields %}

{% macro answer_type() -%}
struct({% for at in range(fields) %}slot_{{ at + 1 }} double, {% endfor %}rest double[])
{%- endmacro %}

{% macro slot(number) -%}
{% if number <= fields %}_trust_answer.slot_{{ number }}{% else %}_trust_answer.rest[{{ number - fields }}]{% endif %}
{%- endmacro %}

{% macro answered(source, bounds, job) %}
select
    *,
    trustsql_answer({{ job }}, row(
{% for bound in bounds %}
        {% set is_plain = bound.feature.kind == "number" and bound.is_exact_number and not bound.feature.is_float32 %}
        {# The UDF reads a NULL as NaN. #}
        cast({% if is_plain %}{{ bound.value }}{% else %}{{ coding.code(bound) }}{% endif %} as double){% if not loop.last %},{% endif +%}
{% endfor %}
    )) as _trust_answer
from {{ source }}
{% endmacro %}

{# Every output of the model, such as each class's probability, as a list. #}
{% macro all_outputs(bounds, job) -%}
trustsql_answer({{ job }}, row(
    {%- for bound in bounds %}cast({{ coding.code(bound) }} as double){% if not loop.last %}, {% endif %}{% endfor -%}
)).rest
{%- endmacro %}

{% macro probability(target, number) -%}
{% if target.has_probabilities %}{{ slot(number) }}{% else %}cast(null as double){% endif %}
{%- endmacro %}

{% macro decision(target, prefix="") -%}
{% if target.labels %}
    cast({{ target.labels }} as {{ target.sql_type | safe }}[])[cast({{ slot(1) }} as integer) + 1]
        as {{ (prefix + "prediction") | name }},
    {{ probability(target, 2) }} as {{ (prefix + "probability") | name }}
    {%- if target.task == "binary" %},
    {{ probability(target, 3) }} as {{ (prefix + "positive_probability") | name }}
    {%- endif %}
{% else %}
    {{ slot(2) }} as {{ (prefix + "prediction") | name }}
{%- endif %}
{%- endmacro %}

{# The code or the sentence of a wording, by its number. See udfs/letters.py. #}
{% macro wording(wordings, part, number) -%}
{{ wordings | map(attribute=part) | list }}[cast({{ number }} as integer)]
{%- endmacro %}

{# The source's columns and the decision, under names that cannot clash. #}
{% macro predictions(source, bounds, job, target) %}
with _trust_answered as ({{ answered(source, bounds, job) }})
select * exclude (_trust_answer), {{ decision(target, "_trust_") }}
from _trust_answered
{% endmacro %}

{# A scored table. Only a recorded run has a `run_id`. `wordings` is empty without a letter. #}
{% macro scored(source, bounds, job, version, question, run_id, wordings) %}
{% set names = version.features | map(attribute="name") | list %}
with _trust_answered as ({{ answered(source, bounds, job) }})
select
    * exclude (_trust_answer),
    {{ decision(version.target) }},
{% if version.target.labels %}
    cast({{ question.threshold }} as double) as threshold_applied,
{% endif %}
{% for rank in range(1, question.reasons + 1) %}
    {{ names }}[cast({{ slot(2 * rank + 2) }} as integer)] as reason_{{ rank }},
    {{ slot(2 * rank + 3) }} as reason_{{ rank }}_effect,
{% endfor %}
{% for rank in range(1, question.reasons + 1) if wordings %}
    {% set number = slot(3 + 2 * question.reasons + rank) %}
    {{ wording(wordings, "code", number) }} as reason_code_{{ rank }},
    {{ wording(wordings, "sentence", number) }} as reason_sentence_{{ rank }},
{% endfor %}
    {{ version.version }} as model_version
{% if run_id is not none %}
    , cast({{ run_id }} as bigint) as run_id
{% endif %}
from _trust_answered
{% endmacro %}

{# A row per source row and feature. The columns made here replace the source's of the same name,
   so each comes before the `*`. #}
{% macro effects(source, bounds, job, version, question, basis, typical_texts, wordings, most_features) %}
{% set toward, shap, count = question.toward, basis and basis.shap, bounds | length %}
{% set made = [
    "source_row", "prediction", "probability", "positive_probability", "feature", "feature_value",
    "typical", "effect", "effect_rank", "reason_code", "reason_sentence", "model_version",
] + (["base_value", "units"] if shap else []) + (["reason_code_rank"] if wordings else []) %}
with _trust_numbered as (select row_number() over () as _trust_row, * from {{ source }}),
_trust_answered as ({{ answered("_trust_numbered" | name, bounds, job) }}),
_trust_listed as (
    select
        [{% for at in range(fields) %}{{ slot(at + 1) }}, {% endfor %}] || _trust_answer.rest as _trust_slots,
        *
    from _trust_answered
),
_trust_ranks as (
    select
        (cast(_trust_slots[2 * _trust_rank + 2] as integer) - 1) % {{ most_features }} + 1 as _trust_feature,
{% if wordings %}
        {# A feature is in the letter with its wording for a value, or for a missing value. #}
        _trust_slots[{{ 2 * count + 4 }}:] as _trust_letter,
        coalesce(
            list_position(_trust_letter, _trust_feature),
            list_position(_trust_letter, _trust_feature + {{ count }})
        ) as _trust_place,
{% endif %}
        *
    from (select unnest(range(1, {{ bounds | length + 1 }})) as _trust_rank, * from _trust_listed)
)
select
    _trust_row as source_row,
    columns(lambda title: lower(title) not in {{ made }} and not starts_with(title, '_trust_')),
    {{ decision(version.target) }},
    {{ version.features | map(attribute="name") | list }}[_trust_feature] as feature,
    case _trust_feature
    {% for bound in bounds %}
        when {{ loop.index }} then cast({% if not bound.inputs %}_trust_ranks.{% endif %}{{ bound.value }} as varchar)
    {% endfor %}
    end as feature_value,
{% if shap %}
    cast(null as varchar) as typical,
    {{ shap.base_values }}[{% if toward is none %}cast({{ slot(1) }} as integer){% else %}{{ toward }}{% endif %} + 1] as base_value,
    {{ shap.units }} as units,
{% else %}
    cast({% if question.method == "typical" %}{{ typical_texts }}[_trust_feature]{% else %}null{% endif %} as varchar) as typical,
{% endif %}
    coalesce(_trust_slots[2 * _trust_rank + 3], 0) as effect,
    _trust_rank as effect_rank,
{% if wordings %}
    {{ wording(wordings, "code", "_trust_letter[_trust_place]" | safe) }} as reason_code,
    {{ wording(wordings, "sentence", "_trust_letter[_trust_place]" | safe) }} as reason_sentence,
    _trust_place as reason_code_rank,
{% endif %}
    {{ version.version }} as model_version
from _trust_ranks
{% endmacro %}
