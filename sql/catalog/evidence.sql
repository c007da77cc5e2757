{# What a model's page needs to know and no view shows. #}

{% macro latest_runs(model, version) %}
with own as (
    select run_id, (coalesce(as_of, started_at), run_id) as position from {{ trust }}._runs
    where model = {{ model }} and version = {{ version }} and status = 'succeeded'
)
select
    (select arg_max(run_id, position) from own) as latest,
    (select arg_max(run_id, position) from own semi join {{ trust }}._run_rows using (run_id)) as scored,
    (select arg_max(run_id, position) from own semi join {{ trust }}._evaluations using (run_id)) as evaluated,
    (select arg_max(run_id, position) from own semi join {{ trust }}._fairness using (run_id)) as checked
{% endmacro %}

{% macro accuracy_statuses(model) %}
select run_id, arg_max(_evaluations.status, evaluation_id) as status
from {{ trust }}._evaluations
inner join {{ trust }}._runs using (run_id)
where model = {{ model }}
group by run_id
{% endmacro %}
