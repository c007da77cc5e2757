{% import "values/text.sql" as text %}

{% macro as_number(column) -%}
try_cast({{ text.trimmed(column | name) }} as decimal(38, 9))
{%- endmacro %}

{% macro as_text(column) -%}
nullif({{ text.trimmed(column | name) }}, '')
{%- endmacro %}
