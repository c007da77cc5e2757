{% import "sources/values/coding.sql" as coding %}

{% macro total(is_weighted) -%}
{% if is_weighted %}sum(case when {{ caller() }} then _trust_weight else 0e0 end){% else %}count_if({{ caller() }}){% endif %}
{%- endmacro %}

{# Rows, or their weight, up to each edge. One scan of such counts beats grouping by bin; NaN is above
   every edge. Then: the rows within the reference's range, those that are unseen or not numbers that
   the model takes, and the missing ones. #}
{% macro cumulative(bounds, is_weighted) -%}
[
{% for bound in bounds %}
    {% set value, feature = ("_f%d" % loop.index0) | name, bound.feature %}
    [
    {%- if feature.kind == "category" %}
        {%- for edge, _ in feature.edges %}{% call total(is_weighted) %}{{ value }} <= {{ edge | int }}{% endcall %}, {% endfor -%}
        0,
        {% call total(is_weighted) %}{{ value }} = {{ feature.input.unseen_code }}{% endcall %},
        {% call total(is_weighted) %}{{ value }} = {{ feature.input.missing_code }}{% endcall %}
    {%- else %}
        {%- for edge, is_inside in feature.edges -%}
            {% call total(is_weighted) %}{{ value }} {% if is_inside %}<={% else %}<{% endif %} {{ edge }}{% endcall %}, {% endfor -%}
        {% if feature.value_range and not is_weighted %}count_if({{ value }} between {{ feature.value_range[0] }} and {{ feature.value_range[1] }}){% else %}0{% endif %},
        {% call total(is_weighted) %}abs({{ value }}) = cast('inf' as double) or {{ coding.is_refused_value(feature, value) }}{% endcall %},
        {% call total(is_weighted) %}isnan({{ value }}){% endcall %}
    {%- endif %}],
{% endfor %}
]
{%- endmacro %}

{# One row, or one for each period and segment. #}
{% macro count_bins(source, bounds, slicing=none, weight=none) %}
with _trust_coded as (
    select
{% if bounds %}{{ coding.columns(bounds) }}{% else %}true as _trust_row{% endif +%}
    {% if slicing %}
        , {{ slicing.period }} as period, {{ slicing.segment }} as segment
    {% endif %}
    {% if weight is not none %}, {{ weight }} as _trust_weight{% endif +%}
    from {{ source }}
)
select
    {% if slicing %}period, segment,{% endif +%}
{% if weight is not none %}
    sum(_trust_weight) as weight,
    sum(_trust_weight * _trust_weight) as squared_weight,
    {% if bounds %}{{ cumulative(bounds, true) }} as cumulative_weights,{% endif +%}
{% endif %}
    {% if bounds %}{{ cumulative(bounds, false) }} as cumulative,{% endif +%}
    count(*) as row_count
from _trust_coded
{% if slicing %}
group by period, segment
order by period, segment
{% endif %}
{% endmacro %}
