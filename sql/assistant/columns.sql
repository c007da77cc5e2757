{% macro cardinalities(rows, columns) %}
select [{% for column in columns %}count(distinct {{ column | name }}), {% endfor %}] from {{ rows }}
{% endmacro %}
