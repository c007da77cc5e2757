{# Oldest first, so that the latest of an evaluation wins. It may have more metrics. #}
{% macro saved_evaluations(keys) %}
select evaluation_id, scores, jackknife
from {{ trust }}._ablation_evaluations
where evaluation_id in (select unnest({{ keys }}))
order by saved_at
{% endmacro %}

{% macro next_id() %}
select coalesce(max(ablation_id), 0) + 1 from {{ trust }}._ablations
{% endmacro %}

{% macro store_flags(ablation_id, check, failures, rows, columns) %}
insert into {{ trust }}._ablation_flags
select
    {{ ablation_id }},
    {{ check }},
    _trust_row,
    json_object({% for column in columns %}{{ column }}, {{ column | name }}{% if not loop.last %}, {% endif %}{% endfor %})
from {{ rows }}
where _trust_position in (select _trust_position from {{ failures }})
{% endmacro %}
