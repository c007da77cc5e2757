{% import "sources/values/derived.sql" as derived %}

{% macro fenced(x) %}unnest([{{ x }}]){% endmacro %}

{% macro seconds_in(column, text) -%}
epoch({{ derived.moment({"sql_type": "", "column": column, "value": column}) }})
{%- endmacro %}
