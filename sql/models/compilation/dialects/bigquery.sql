{% macro greatest() %}greatest({{ varargs | join(", ") }}){% endmacro %}
{% macro least() %}least({{ varargs | join(", ") }}){% endmacro %}
{% macro seconds_in(column, text) %}(unix_micros(safe_cast({{ text }} as timestamp)) / 1e6){% endmacro %}
