{% import "values/coding.sql" as coding %}

{% macro judged(answers, target, bound) -%}
(
    select
        {% if target.labels %}{{ bound.column | name }}{% else %}{{ coding.code(bound) }}{% endif %} as actual,
        _trust_prediction as predicted
        {% if target.task == "binary" %}, _trust_positive_probability as score{% endif +%}
    from {{ answers }}
)
{%- endmacro %}

{% macro first_rows(source, limit) %}
select * from {{ source }} limit {{ limit }}
{% endmacro %}
