{% import "sources/values/coding.sql" as coding %}

{# A few of a column's different numbers. NaN stands for a missing one. #}
{% macro values(rows, bound, most) %}
select distinct {{ coding.code(bound) }} as stamp from {{ rows }} order by stamp limit {{ most }}
{% endmacro %}
