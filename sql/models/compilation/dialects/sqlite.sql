{% macro infinity() %}9e999{% endmacro %}
{% macro minus_infinity() %}-9e999{% endmacro %}
{% macro nan() %}null{% endmacro %}
{% macro scaled_up(x, factor) %}{{ x }} * 1e0 * {{ factor }}{% endmacro %}
{% macro scaled_down(x, factor) %}{{ x }} * 1e0 / {{ factor }}{% endmacro %}
{% macro is_like(x, pattern) %}({{ x }} glob {{ pattern }}){% endmacro %}
{% macro greatest() %}max({{ varargs | join(", ") }}){% endmacro %}
{% macro least() %}min({{ varargs | join(", ") }}){% endmacro %}

{# A cast reads 'abc' as 0. A comparison converts its text only if all of it is a number. #}
{% macro number_in(column, text) -%}
case
    when typeof({{ column }}) in ('integer', 'real') then cast({{ column }} as real)
    when cast({{ text }} as numeric) = {{ text }} then cast({{ text }} as real)
end
{%- endmacro %}

{# SQLite would take 30 February for a day in March. #}
{% macro seconds_in(column, text) -%}
case when date(substr({{ text }}, 1, 10), '+0 days') = substr({{ text }}, 1, 10)
then strftime('%s', {{ text }}) + (strftime('%f', {{ text }}) - strftime('%S', {{ text }})) end
{%- endmacro %}
