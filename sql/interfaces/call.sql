{# Each argument is on lines of its own, in case it ends with a comment. An interval of months or
   years is also given as text, because Python would make each month 30 days. #}
{% macro evaluate(arguments) %}
select
{% for argument in arguments %}
    value_{{ loop.index }},
    case
        when typeof(value_{{ loop.index }}) = 'INTERVAL' and regexp_matches(cast(value_{{ loop.index }} as varchar), 'month|year')
        then cast(value_{{ loop.index }} as varchar)
    end as months_{{ loop.index }},
{% endfor %}
from (
    select
{% for argument in arguments %}
(
{{ argument }}
) as value_{{ loop.index }},
{% endfor %}
)
{% endmacro %}

{% macro set_variable(name, value) %}
set variable {{ name | name }} = {{ value }}
{% endmacro %}
