{# What a trained or an evaluated dbt node is, for others to ref(). #}
{% macro versions_view(view, model) %}
create or replace view {{ view }} as select * from trust.versions where model = {{ model }}
{% endmacro %}

{% macro evaluations_view(view, output) %}
create or replace view {{ view }} as
select * from trust.evaluations where run_id in (select run_id from trust.runs where output = {{ output }})
{% endmacro %}

{% macro runs_into(output) %}
select run_id, model, as_of from {{ trust }}.runs
where output = {{ output }} and status = 'succeeded' and row_count > 0 and row_storage in ('kept', 'in output')
order by run_id desc
{% endmacro %}
