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

{% macro sample(source, step) %}
select * from {{ source }}{% if step > 1 %} where {{ engine.is_sampled(step) }}{% endif +%}
{% endmacro %}
