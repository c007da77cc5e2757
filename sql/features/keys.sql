{% import "values/text.sql" as text %}

{% macro as_number(column) -%}
try_cast({{ text.trimmed(column | name) }} as decimal(38, 9))
{%- endmacro %}

{% macro as_text(column) -%}
nullif({{ text.trimmed(column | name) }}, '')
{%- endmacro %}

{% macro as_uuid(column) -%}
try_cast({{ text.trimmed(column | name) }} as uuid)
{%- endmacro %}

{# NaN would sort above every number. #}
{% macro as_number_or_null(column) -%}
nullif(try_cast({{ column | name }} as double), cast('nan' as double))
{%- endmacro %}
