{% import "engines/spark/functions.sql" as spark %}

{% macro floor(x) %}{{ spark.floor(x) }}{% endmacro %}
{% macro as_text(x) %}{{ spark.anything_as_text(x) }}{% endmacro %}
{% macro number_in(column, text) %}{{ spark.text_as_number(text) }}{% endmacro %}
{% macro fenced(x) %}explode(array({{ x }})){% endmacro %}

{# Only a TIMESTAMP column and text with a zone are instants. No reading uses the session's zone. #}
{% macro seconds_in(column, text) -%}
unix_micros(case
    when typeof({{ column }}) = 'timestamp' then try_cast({{ column }} as timestamp)
    when {{ text }} rlike '^[0-9]{4}-.*:[0-9.]+ ?(Z|UTC|[+-][0-9:]+)$' then try_cast({{ text }} as timestamp)
    when {{ text }} rlike '^[0-9]{4}-[0-9]+-[0-9]+$' then try_cast({{ text }} || ' 00:00:00Z' as timestamp)
    when {{ text }} rlike '^[0-9]{4}-[0-9]+-[0-9]+[ T]' then try_cast({{ text }} || 'Z' as timestamp)
end) / 1e6
{%- endmacro %}
