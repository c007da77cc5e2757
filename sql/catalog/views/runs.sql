create or replace view {{ trust }}.runs as
select
    run_id, model, version, kind, status, source, output, row_count, as_of, as_of_column,
    max_psi, drift_status, output_psi, output_status, method, reasons_error,
    case
        when is_pruned then 'pruned'
        when copy_table is not null then 'kept'
        when in_output then 'in output'
        when kind <> 'drift' then 'lost'
    end as row_storage,
    model_hash, settings, notes, warnings, actor, started_at, finished_at, stream,
    units, toward, shap_definition
from _runs
left join _run_effects using (run_id)
left join _run_rows using (run_id);

create or replace view {{ trust }}.drift as
select
    run_id, model, version, feature, psi, _drift.status, is_ignored,
    _drift.row_count, missing_rows, unseen_rows, out_of_range_rows, impact
from _drift
inner join _runs using (run_id)
where is_whole and not is_output;

create or replace view {{ trust }}.output_drift as
select run_id, model, version, feature as output, psi, _drift.status, _drift.row_count
from _drift
inner join _runs using (run_id)
where is_whole and is_output;

create or replace view {{ trust }}.drift_slices as
select
    run_id, model, version, period, segment, feature, is_output, psi, _drift.status, is_ignored,
    _drift.row_count, missing_rows, unseen_rows, out_of_range_rows, impact, period_unit, segment_column
from _drift
inner join _runs using (run_id)
where not is_whole;

{% for view, of_output, column in [("drift_bins", false, "feature"), ("output_drift_bins", true, "output")] %}
create or replace view {{ trust }}.{{ view | name }} as
with bins as (
    select
        run_id,
        feature,
        generate_subscripts(counts, 1) as bin,
        unnest(bin_labels) as label,
        unnest(reference_counts) as reference_count,
        unnest(counts) as row_count,
        unnest(coalesce(reference_weights, reference_counts)) as reference_weight,
        unnest(coalesce(weights, counts)) as weight,
        list_sum(coalesce(reference_weights, reference_counts)) as reference_total,
        list_sum(coalesce(weights, counts)) as total,
        unnest(contributions) as psi
    from _drift
    where is_whole and is_output = {{ of_output }}
)
select
    run_id, model, version, feature as {{ column | name }}, bin, label,
    reference_count, bins.row_count,
    reference_weight / nullif(reference_total, 0) as reference_share,
    bins.weight / nullif(total, 0) as share,
    psi
from bins
inner join _runs using (run_id);
{% endfor %}

