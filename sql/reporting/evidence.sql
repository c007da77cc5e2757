{# Only stored aggregates. No `source` column is read, since a query's text may hold rows. #}

{% macro runs(model, limit) %}
select
    run_id, version, kind, row_count, as_of, started_at, max_psi, drift_status, output_psi,
    output_status, count(*) over () as total
from {{ trust }}.runs
where model = {{ model }} and status = 'succeeded'
order by run_id desc
limit {{ limit }}
{% endmacro %}

{# A version's latest run that has rows in a view. #}
{% macro latest_run_in(view, model, version) %}
select max(run_id)
from {{ trust }}.{{ view | name }}
where run_id in (
    select run_id from {{ trust }}.runs
    where model = {{ model }} and version = {{ version }} and status = 'succeeded'
)
{% endmacro %}

{% macro drift_by_period(run_id) %}
select
    period,
    max(psi) filter (not is_output and not is_ignored) as max_psi,
    max(psi) filter (is_output) as output_psi,
    max(row_count) as row_count
from {{ trust }}.drift_slices
where run_id = {{ run_id }} and period is not null and segment is null
group by period
order by period
{% endmacro %}

{% macro accuracy(model, metric, limit) %}
select
    run_id, runs.version, coalesce(as_of, started_at) as as_of, value, baseline, decay,
    evaluations.matched_rows, evaluations.matched_rows / nullif(evaluations.scored_rows, 0) as coverage,
    _evaluations.status, count(*) over () as total
from {{ trust }}.evaluations
inner join {{ trust }}._evaluations using (evaluation_id, run_id)  -- for the run's status, not the metric's
inner join {{ trust }}.runs using (run_id)
where runs.model = {{ model }} and metric = {{ metric }} and runs.status = 'succeeded'
order by 3 desc, run_id desc
limit {{ limit }}
{% endmacro %}

{% macro reasons(run_id) %}
select
    prediction,
    feature,
    sum(row_count) as row_count,
    coalesce(sum(row_count) filter (reason_rank = 1), 0) as first_rows
from {{ trust }}.reason_counts
where run_id = {{ run_id }}
group by prediction, feature
order by prediction, first_rows desc, row_count desc, feature
{% endmacro %}

{% macro latest_ablation(model) %}
select * exclude (source, options) from {{ trust }}.ablations
where model = {{ model }}
order by ablation_id desc
limit 1
{% endmacro %}

{% macro audit(model, limit) %}
select logged_at, actor, event, details, count(*) over () as total
from {{ trust }}.audit
where model = {{ model }} or model is null
order by logged_at desc
limit {{ limit }}
{% endmacro %}
