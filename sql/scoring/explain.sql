{% import "values/text.sql" as text %}

{% macro by_key(rows, key) %}
select * from {{ rows }}
where true
{% for column, value in key.items() %}
    and {{ text.match_key(column | name) }} is not distinct from {{ text.match_key(value) }}
{% endfor %}
{% endmacro %}

{% macro largest(effects, top) %}
with _trust_effects as ({{ effects }})
select * from _trust_effects
where effect_rank = 1 or (effect_rank <= {{ top }} and effect <> 0)
order by source_row, effect_rank
{% endmacro %}
