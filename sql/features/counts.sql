{% import "values/coding.sql" as coding %}

{# Rows up to each edge. One scan of such counts beats grouping by bin; NaN is above every edge. #}
{% macro cumulative(bounds) -%}
[
{% for bound in bounds %}
    {% set at, feature = loop.index0, bound.feature %}
    [
    {%- for edge, is_inside in feature.edges -%}
        count_if(_f{{ at }} {% if is_inside %}<={% else %}<{% endif %} {{ edge }}), {% endfor -%}
    {% if feature.kind == "category" %}count_if(_f{{ at }} = {{ feature.input.unseen_code }}), count_if(_f{{ at }} = {{ feature.input.missing_code }})
    {%- else %}count_if(isnan(_f{{ at }})){% endif %}],
{% endfor %}
]
{%- endmacro %}

{# One row, or one for each period and segment. #}
{% macro count_bins(source, bounds, slicing=none) %}
with _trust_coded as (
    select
{{ coding.columns(bounds) }}
{{ coding.raw_numbers(bounds) }}
    {% if slicing %}
        , {{ slicing.period }} as period, {{ slicing.segment }} as segment
    {% endif %}
    from {{ source }}
)
select
    {% if slicing %}period, segment,{% endif +%}
    count(*) as row_count,
    {{ coding.problem(bounds) }} as problem,
    {{ cumulative(bounds) }} as cumulative
from _trust_coded
{% if slicing %}
group by period, segment
order by period, segment
{% endif %}
{% endmacro %}
