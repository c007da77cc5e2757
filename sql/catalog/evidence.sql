{# What a model's page needs to know and no view shows. #}

{# An empty run is no evidence. A run that was scored comes before a look at drift, and an
   evaluation that met outcomes before one that did not. #}
{% macro latest_runs(model, version) %}
with succeeded as (
    select run_id, kind, row_count, (coalesce(as_of, started_at), run_id) as position
    from {{ trust }}._runs
    where model = {{ model }} and version = {{ version }} and status = 'succeeded'
),
own as (select * from succeeded where row_count > 0),
evaluated as (
    select run_id, bool_or(matched_rows > 0) as has_outcomes
    from {{ trust }}.evaluations
    where model = {{ model }} and version = {{ version }}
    group by run_id
)
select
    (select arg_max(run_id, (kind <> 'drift', position)) from own) as latest,
    (select arg_max(run_id, position) from own semi join {{ trust }}._run_rows using (run_id)) as scored,
    (select arg_max(run_id, position) from own semi join (from {{ trust }}.reason_counts where feature is not null) using (run_id)) as explained,
    (select arg_max(run_id, (has_outcomes, position)) from own inner join evaluated using (run_id)) as evaluated,
    (select arg_max(run_id, position) from own semi join {{ trust }}._fairness using (run_id)) as checked,
    (select case when arg_max(row_count, run_id) = 0 then max(run_id) end from succeeded) as empty
{% endmacro %}

{% macro accuracy_statuses(model) %}
select run_id, arg_max(_evaluations.status, evaluation_id) as status
from {{ trust }}._evaluations
inner join {{ trust }}._runs using (run_id)
where model = {{ model }}
group by run_id
{% endmacro %}
