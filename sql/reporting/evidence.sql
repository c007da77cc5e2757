{# Only stored aggregates. No `source` column is read, since a query's text may hold rows.
   An argument that is named after a view is its subquery from `Disclosure`. #}

{% macro database_path(database) %}
select path from duckdb_databases() where database_name = {{ database }}
{% endmacro %}

{% macro runs(runs, model, version, limit) %}
select
    run_id, version, kind, row_count, as_of, started_at, max_psi, drift_status, output_psi,
    output_status, count(*) over () as total
from {{ runs }}
where model = {{ model }} and version = {{ version }} and status = 'succeeded'
order by run_id desc
limit {{ limit }}
{% endmacro %}

{% macro drift_by_period(drift_slices, run_id) %}
select
    period,
    max(psi) filter (not is_output and not is_ignored) as max_psi,
    max(psi) filter (is_output) as output_psi,
    max(row_count) as row_count
from {{ drift_slices }}
where run_id = {{ run_id }} and period is not null and segment is null
group by period
order by period
{% endmacro %}

{% macro accuracy(evaluations, model, version, metric, limit) %}
select
    run_id, runs.version, coalesce(as_of, started_at) as as_of, value, baseline, decay, matched_rows,
    matched_rows / nullif(scored_rows, 0) as coverage, count(*) over () as total
from {{ evaluations }} as evaluations
inner join {{ trust }}.runs using (run_id)
where runs.model = {{ model }} and runs.version = {{ version }} and metric = {{ metric }} and runs.status = 'succeeded'
order by 3 desc, run_id desc
limit {{ limit }}
{% endmacro %}

{% macro reasons(reason_counts, run_id) %}
select
    prediction,
    feature,
    sum(row_count) as row_count,
    coalesce(sum(row_count) filter (reason_rank = 1), 0) as first_rows,
    sum(raised_rows) as raised_rows,
    any_value(toward) as toward
from {{ reason_counts }}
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

{% macro audit(audit, model, limit) %}
select logged_at, actor, event, details, count(*) over () as total
from {{ audit }}
where model = {{ model }} or model is null
order by logged_at desc
limit {{ limit }}
{% endmacro %}
