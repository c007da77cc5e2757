{# Only stored aggregates. No `source` column is read, since a query's text may hold rows.
   An argument that is named after a view is its subquery from `Disclosure`. #}

{% macro database_path(database) %}
select path from duckdb_databases() where database_name = {{ database }}
{% endmacro %}

{% macro runs(runs, model, version, limit) %}
select
    run_id, version, kind, row_count, as_of, started_at, max_psi, drift_status, output_psi,
    output_status, settings ->> 'against' as against, count(*) over () as total,
    (
        select count(*) from {{ trust }}.runs
        where model = {{ model }} and version = {{ version }} and status in ('replaced', 'superseded')
    ) as overwritten
from {{ runs }}
where model = {{ model }} and version = {{ version }} and status = 'succeeded'
order by run_id desc
limit {{ limit }}
{% endmacro %}

{% macro counts_for_status(ignored) %}not list_contains(cast({{ ignored }} as varchar[]), feature){% endmacro %}

{# Within a stored status, the largest PSI is the worst under any limits. #}
{% macro drift_by_run(drift, run_ids, ignored) %}
select run_id, false as is_output, status, max(psi) as psi
from {{ drift }}
where list_contains(cast({{ run_ids }} as bigint[]), run_id) and {{ counts_for_status(ignored) }}
group by run_id, status
{% endmacro %}

{% macro drift_by_slice(drift_slices, run_id, ignored) %}
select
    period, segment, is_output, status,
    max(psi) as psi, arg_max(feature, psi) as feature, max(row_count) as row_count
from {{ drift_slices }}
where run_id = {{ run_id }} and (is_output or {{ counts_for_status(ignored) }})
group by period, segment, is_output, status
order by period, segment
{% endmacro %}

{% macro feature_by_run(drift, run_ids, feature) %}
select run_id, psi from {{ drift }}
where list_contains(cast({{ run_ids }} as bigint[]), run_id) and feature = {{ feature }}
{% endmacro %}

{% macro latest_drift_slices(model, version, limit) %}
select run_id, period_unit, segment_column
from (
    select distinct run_id, period_unit, segment_column from {{ trust }}.drift_slices
    where model = {{ model }} and version = {{ version }}
)
inner join {{ trust }}.runs using (run_id)
where status = 'succeeded'
qualify row_number() over (
    partition by kind = 'drift', segment_column order by coalesce(as_of, started_at) desc, run_id desc
) = 1
order by run_id desc
limit {{ limit }}
{% endmacro %}

{% macro latest_evaluation_slices(model, version, limit) %}
select run_id, evaluation_id, period_unit, segment_column
from (
    select distinct run_id, evaluation_id, period_unit, segment_column from {{ trust }}.evaluation_slices
    where model = {{ model }} and version = {{ version }} and matched_rows > 0
)
inner join {{ trust }}.runs using (run_id)
where status = 'succeeded'
qualify row_number() over (
    partition by period_unit is null, segment_column
    order by coalesce(as_of, started_at) desc, run_id desc, evaluation_id desc
) = 1
order by evaluation_id desc
limit {{ limit }}
{% endmacro %}

{% macro accuracy(evaluations, model, version, limit) %}
with measured as (
    select
        run_id, runs.version, coalesce(as_of, started_at) as as_of, metric, value, baseline, decay,
        evaluations.status, matched_rows, matched_rows / nullif(scored_rows, 0) as coverage,
        dense_rank() over (order by coalesce(as_of, started_at) desc, run_id desc) as age
    from {{ evaluations }} as evaluations
    inner join {{ trust }}.runs using (run_id)
    where runs.model = {{ model }} and runs.version = {{ version }}
        and runs.status = 'succeeded' and runs.row_count > 0
)
select *, max(age) over () as total
from measured
qualify age <= {{ limit }}
order by age desc, metric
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

{% macro latest_ablation(model, version) %}
select * exclude (source, options) from {{ trust }}.ablations
where model = {{ model }}
order by coalesce(version = {{ version }}, true) desc, ablation_id desc
limit 1
{% endmacro %}

{% macro audit(audit, model, limit) %}
select logged_at, actor, event, details, count(*) over () as total
from {{ audit }}
where model = {{ model }} or model is null
order by logged_at desc
limit {{ limit }}
{% endmacro %}
