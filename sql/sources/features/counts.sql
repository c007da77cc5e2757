{% import "sources/values/coding.sql" as coding %}

{# Rows up to each edge. One scan of such counts beats grouping by bin; NaN is above every edge.
   Then: the rows that are unseen or not numbers that the model takes, and the missing ones. #}
{% macro cumulative(bounds) -%}
[
{% for bound in bounds %}
    {% set at, feature = loop.index0, bound.feature %}
    [
    {%- if feature.kind == "category" %}
        {%- for edge, _ in feature.edges %}count_if(_f{{ at }} <= {{ edge | int }}), {% endfor -%}
        count_if(_f{{ at }} = {{ feature.input.unseen_code }}), count_if(_f{{ at }} = {{ feature.input.missing_code }})
    {%- else %}
        {%- for edge, is_inside in feature.edges -%}
            count_if(_f{{ at }} {% if is_inside %}<={% else %}<{% endif %} {{ edge }}), {% endfor -%}
        count_if(abs(_f{{ at }}) = cast('inf' as double) or {{ coding.is_foreign(feature, ("_f%d" % at) | name) }}),
        count_if(isnan(_f{{ at }}))
    {%- endif %}],
{% endfor %}
]
{%- endmacro %}

{# One row, or one for each period and segment. #}
{% macro count_bins(source, bounds, slicing=none) %}
with _trust_coded as (
    select
{{ coding.columns(bounds) }}
    {% if slicing %}
        , {{ slicing.period }} as period, {{ slicing.segment }} as segment
    {% endif %}
    from {{ source }}
)
select
    {% if slicing %}period, segment,{% endif +%}
    count(*) as row_count,
    {{ cumulative(bounds) }} as cumulative
from _trust_coded
{% if slicing %}
group by period, segment
order by period, segment
{% endif %}
{% endmacro %}
