{% macro fenced(x) %}unnest([{{ x }}]){% endmacro %}
