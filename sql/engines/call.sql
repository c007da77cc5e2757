{# Each argument is on lines of its own, in case it ends with a comment. #}
{% macro evaluate(arguments) %}
select
{% for argument in arguments %}
(
{{ argument }}
) as argument_{{ loop.index }},
{% endfor %}
{% endmacro %}

{% macro set_variable(name, value) %}
set variable {{ name | name }} = {{ value }}
{% endmacro %}
