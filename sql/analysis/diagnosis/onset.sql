{# For each open cause that rests on the run, its first period there. NULL if no period shows it alone. #}
{% macro periods_at_fault(run_id, kinds) %}
select causes.kind, causes.feature, min(first_at) as first_at
from {{ trust }}.causes
left join {{ trust }}.findings
    on findings.run_id = causes.run_id
    and findings.kind = causes.kind
    and findings.feature is not distinct from causes.feature
    and findings.level = 'act'
where causes.run_id = {{ run_id }} and is_open and causes.level = 'act' and list_contains({{ kinds | list }}, causes.kind)
group by all
{% endmacro %}

{% macro since(moment, first_at) -%}
coalesce({{ moment }} >= {{ first_at }}, false)
{%- endmacro %}
