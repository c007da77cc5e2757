{% macro is_on_days(moment, days) -%}
cast({{ moment }} as date) in ({% for day in days %}{{ day }}{% if not loop.last %}, {% endif %}{% endfor %})
{%- endmacro %}

{% macro without_days(query, moment, days) %}
select * from ({{ query }}) where not {{ is_on_days(moment, days) }}
{% endmacro %}
