{# The figures of a run's latest evaluation, as text. They change when its outcomes do. #}
{% macro evaluated_as(run_id) -%}
select coalesce(string_agg(matched_rows || printf(' %.6g', value), ',' order by metric), '')
from {{ trust }}.evaluations as evaluated
where evaluated.run_id = {{ run_id }}
{%- endmacro %}

{% macro due(kinds) %}
with wanted as (
    select distinct model, run_id
    from {{ trust }}.causes
    where is_open and level = 'act' and not is_acknowledged and list_contains({{ kinds | list }}, kind)
)
select wanted.model, wanted.run_id
from wanted
inner join {{ trust }}.runs using (run_id)
left join {{ trust }}._diagnoses using (run_id)
where row_storage in ('kept', 'in output')
    and evaluated_as is distinct from ({{ evaluated_as("wanted.run_id" | safe) }})
order by wanted.run_id desc
{% endmacro %}

{# One that was made before any evaluation holds, unless it had to do without outcomes. #}
{% macro is_outdated(run_id) %}
select evaluated_as <> ({{ evaluated_as(run_id) }}) and (evaluated_as <> '' or loss is null)
from {{ trust }}._diagnoses
where run_id = {{ run_id }}
{% endmacro %}
