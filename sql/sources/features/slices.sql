{% import "sources/values/text.sql" as text %}
{% import "engines/fragments.sql" as engine %}

{% macro period(unit, moment) -%}
cast({% if unit %}date_trunc({{ unit }}, {{ moment }}){% else %}null{% endif %} as date)
{%- endmacro %}

{% macro segment(column) -%}
{% if column %}nullif({{ text.trimmed(column | name) }}, ''){% else %}cast(null as varchar){% endif %}
{%- endmacro %}

{% macro count_slices(source, slicing) %}
select count(*) from (select distinct {{ slicing.period }}, {{ slicing.segment }} from {{ source }})
{% endmacro %}

{% macro sample(source, step, condition=none) %}
select * from {{ source }}
where {{ true if condition is none else condition }}{% if step > 1 %} and {{ engine.is_sampled(step) }}{% endif +%}
{% endmacro %}
