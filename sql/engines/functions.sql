{% macro attachment() %}
select trustsql_must_be_attached('')
{% endmacro %}
