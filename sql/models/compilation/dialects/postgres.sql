{# A bare 0.1e0 is a NUMERIC. #}
{% macro double(digits) %}{{ digits }}::float8{% endmacro %}
{% macro infinity() %}'Infinity'::float8{% endmacro %}
{% macro minus_infinity() %}'-Infinity'::float8{% endmacro %}

{# A column's own collation may take 'a' and 'A' for equal. The database's default never does. #}
{% macro as_text(x) %}(cast({{ x }} as text) collate "default"){% endmacro %}

{% macro number_in(column, text) -%}
case when {{ text }} ~ '^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?$' then {{ text }}::float8 end
{%- endmacro %}

{# Seconds since 1970. A time with a zone is read in UTC. #}
{% macro seconds_in(column, text) -%}
case
    when {{ text }} ~ '^[0-9]{4}-.*:[0-9.]+ ?(Z|UTC|[+-][0-9:]+)$' then extract(epoch from {{ text }}::timestamptz)::float8
    when {{ text }} ~ '^[0-9]{4}-[0-9]+-[0-9]+([ T][0-9:.]+)?$' then extract(epoch from {{ text }}::timestamp)::float8
end
{%- endmacro %}
