{# On lines of its own, in case it ends with a comment. #}
{% macro enclosed(expression) %}
(
{{ expression }}
)
{% endmacro %}

{% macro selected(expression) %}
select {{ expression }}
{% endmacro %}

{% macro parsed(query) %}
select json_serialize_sql({{ query }})
{% endmacro %}

{% macro functions() %}
select
    lower(function_name) as name,
    bool_and(function_type = 'aggregate') as is_aggregate,
    bool_or(has_side_effects or stability = 'VOLATILE') as is_volatile,
    string_agg(macro_definition, ' ') as definitions
from duckdb_functions()
where function_type in ('scalar', 'aggregate', 'macro')
group by 1
having is_aggregate or is_volatile or definitions is not null
{% endmacro %}

{# `types` has the type of each column that it reads. #}
{% macro over_columns(expression, types) %}
select {{ expression }}
from (select {% for column, type in types.items() %}cast(null as {{ type | safe }}) as {{ column | name }}, {% endfor %})
{% endmacro %}

{# The query with its functions and types resolved. #}
{% macro planned(query) %}
select json_serialize_plan({{ query }})
{% endmacro %}

{% macro scalar_functions() %}
select lower(function_name) as name, bool_and(internal) as is_built_in
from duckdb_functions()
where function_type in ('scalar', 'macro')
group by 1
{% endmacro %}
