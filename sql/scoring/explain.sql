{% macro by_key(rows, wanted, pairs) %}
select * from {{ rows }}
where true
{% for ours, theirs in pairs %}
    and {{ ours }} is not distinct from (select {{ theirs }} from {{ wanted }})
{% endfor %}
{% endmacro %}

{% macro largest(effects, top, has_codes) %}
with _trust_effects as ({{ effects }})
select * from _trust_effects
where effect_rank = 1 or (effect_rank <= {{ top }} and effect <> 0){% if has_codes %} or reason_code is not null{% endif +%}
order by source_row, effect_rank
{% endmacro %}
