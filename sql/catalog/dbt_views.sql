{# The views that a trained or an evaluated dbt node builds, for other nodes to ref(). They leave out
   the database, so that they go on working in a copy of the file. #}
{% macro versions(view, model) %}
create or replace view {{ view }} as select * from trust.versions where model = {{ model }}
{% endmacro %}

{% macro evaluations(view, output) %}
create or replace view {{ view }} as
select * from trust.evaluations
where run_id in (select run_id from trust._run_rows where {{ wrote_to(output) }})
{% endmacro %}

{% macro wrote_to(output) -%}
lower(output_schema) = lower({{ output["schema"] }}) and lower(output_table) = lower({{ output["name"] }})
{%- endmacro %}

{% macro runs_into(output) %}
select run_id, model, as_of
from {{ trust }}.runs
where run_id in (select run_id from {{ trust }}._run_rows where {{ wrote_to(output) }})
    and status = 'succeeded'
    and row_count > 0
    and row_storage in ('kept', 'in output')
order by run_id
{% endmacro %}
