{# The views that a trained, monitored or evaluated dbt node builds, for other nodes to ref(). They leave out
   the database, so that they go on working in a copy of the file. #}
{% macro versions(view, model) %}
create or replace view {{ view }} as select * from trust.versions where model = {{ model }}
{% endmacro %}

{% macro runs(view, run_ids) %}
create or replace view {{ view }} as select * from trust.runs where run_id in (select unnest({{ run_ids }}))
{% endmacro %}

{% macro evaluations(view, run_ids) %}
create or replace view {{ view }} as select * from trust.evaluations where run_id in ({{ run_ids }})
{% endmacro %}

{% macro written_to(node) %}
select run_id from trust._run_rows
where output_database is null
    and lower(output_schema) = lower({{ node["schema"] }}) and lower(output_table) = lower({{ node["name"] }})
{% endmacro %}

{% macro listed_in(node) %}
select run_id from {{ node["schema"] | name }}.{{ node["name"] | name }}
{% endmacro %}

{% macro evaluable(run_ids) %}
select run_id, model, as_of
from {{ trust }}.runs
where run_id in ({{ run_ids }})
    and status = 'succeeded'
    and row_count > 0
    and row_storage in ('kept', 'in output')
order by run_id
{% endmacro %}

{% macro trained(name) %}
select schema_name as schema
from duckdb_columns()
where database_name = current_database() and table_name = {{ name }} and schema_name <> 'trust'
    and column_name in ('model', 'is_production', 'calibration_band')
group by schema_name
having count(*) = 3
order by schema_name
{% endmacro %}
