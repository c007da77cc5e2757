{# A bare number is a fixed-point one. #}
{% macro double(digits) %}'{{ digits }}'::float8{% endmacro %}
{% macro infinity() %}'Infinity'::float8{% endmacro %}
{% macro minus_infinity() %}'-Infinity'::float8{% endmacro %}
{% macro nan() %}'NaN'::float8{% endmacro %}

{# A double's text may lack its last digits. #}
{% macro number_in(column, text) -%}
case when {{ text }} ~ '^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$' then {{ column }}::float8 end
{%- endmacro %}
