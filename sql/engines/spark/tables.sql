{# In Spark SQL, but for `shippable` and `over`. #}

{% macro rename(table, to) %}
alter table {{ table }} rename to {{ to }}
{% endmacro %}

{% macro drop(table) %}
drop table if exists {{ table }}
{% endmacro %}

{% macro drop_function(function) %}
drop temporary function if exists {{ function }}
{% endmacro %}

{% macro starting_with(schema, prefix) %}
show tables in {{ schema }} like {{ prefix + "*" }}
{% endmacro %}

{# A DuckDB table in types that Spark has. #}
{% macro shippable(table, types) %}
select
{% for column, type in types.items() %}
    cast({{ column | name }} as {{ type }}) as {{ column | name }}{% if not loop.last %},{% endif +%}
{% endfor %}
from {{ table }}
{% endmacro %}

{# Wrapped in a SELECT, a user's text cannot be a command. It may end with a comment, so `)` starts a line. #}
{% macro enclosed(query) %}
select * from (
{{ query }}
)
{% endmacro %}

{% macro plan(view) %}
explain extended select * from {{ view }}
{% endmacro %}

{% macro over(tables) %}
select 1 from {% for table in tables %}{{ table }}{% if not loop.last %}, {% endif %}{% endfor +%}
{% endmacro %}
