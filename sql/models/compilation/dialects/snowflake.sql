{# A bare number is a fixed-point one. #}
{% macro double(digits) %}'{{ digits }}'::float{% endmacro %}
{% macro greatest() %}greatest({{ varargs | join(", ") }}){% endmacro %}
{% macro least() %}least({{ varargs | join(", ") }}){% endmacro %}

{# A FLOAT's text may lack its last digits. #}
{% macro number_in(column, text) -%}
iff(typeof(to_variant({{ column }})) = 'DOUBLE', as_double(to_variant({{ column }})), try_to_double({{ text }}))
{%- endmacro %}
