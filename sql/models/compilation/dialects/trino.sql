{% macro infinity() %}infinity(){% endmacro %}
{% macro minus_infinity() %}-infinity(){% endmacro %}
{% macro nan() %}nan(){% endmacro %}
{% macro greatest() %}greatest({{ varargs | join(", ") }}){% endmacro %}
{% macro least() %}least({{ varargs | join(", ") }}){% endmacro %}
