create table {{ trust }}._runs (
    run_id bigint not null,
    model varchar not null,
    version integer not null,
    kind varchar not null,  -- score, drift
    status varchar not null,  -- succeeded, superseded
    source varchar not null,
    output varchar,
    row_count bigint not null,
    as_of timestamp,  -- the latest, when a column gives each row its own
    as_of_first timestamp,
    as_of_column varchar,
    max_psi double,
    drift_status varchar not null,
    output_psi double,
    output_status varchar not null,
    method varchar,
    reasons_error varchar,
    model_hash varchar not null,
    settings json not null,
    notes varchar[] not null,
    warnings varchar[] not null,
    actor varchar not null,
    started_at timestamp not null,
    finished_at timestamp not null
);

{# Where a scoring run's rows are: in its output, in a copy named _run_<id>, both, or neither. #}
create table {{ trust }}._run_rows (
    run_id bigint not null,
    output_schema varchar not null,
    output_table varchar not null,
    in_output boolean not null,
    has_copy boolean not null,
    is_pruned boolean not null,
    column_names varchar[] not null,
    column_types varchar[] not null,
    fingerprint varchar not null,
    hash_probe varchar not null
);

{# The whole batch has no period and no segment. #}
create table {{ trust }}._drift (
    run_id bigint not null,
    is_output boolean not null,
    is_whole boolean not null,
    period date,
    segment varchar,
    feature varchar not null,
    psi double,
    status varchar not null,
    is_ignored boolean not null,
    row_count bigint not null,
    missing_rows bigint not null,
    unseen_rows bigint,
    bin_labels varchar[] not null,
    reference_counts bigint[] not null,
    counts bigint[] not null,
    contributions double[]
);

create view {{ trust }}.runs as
select
    run_id, model, version, kind, status, source, output, row_count, as_of, as_of_column,
    max_psi, drift_status, output_psi, output_status, method, reasons_error,
    case
        when is_pruned then 'pruned'
        when has_copy then 'kept'
        when in_output then 'in output'
        when kind = 'score' then 'lost'
    end as row_storage,
    model_hash, settings, notes, warnings, actor, started_at, finished_at
from _runs
left join _run_rows using (run_id);

create view {{ trust }}.drift as
select
    run_id, model, version, feature, psi, _drift.status, is_ignored,
    _drift.row_count, missing_rows, unseen_rows
from _drift
inner join _runs using (run_id)
where is_whole and not is_output;

create view {{ trust }}.output_drift as
select run_id, model, version, feature as output, psi, _drift.status, _drift.row_count
from _drift
inner join _runs using (run_id)
where is_whole and is_output;

create view {{ trust }}.drift_slices as
select
    run_id, model, version, period, segment, feature, is_output, psi, _drift.status, is_ignored,
    _drift.row_count, missing_rows, unseen_rows
from _drift
inner join _runs using (run_id)
where not is_whole;

{% for view, of_output, column in [("drift_bins", false, "feature"), ("output_drift_bins", true, "output")] %}
create view {{ trust }}.{{ view | name }} as
with bins as (
    select
        run_id,
        feature,
        generate_subscripts(counts, 1) as bin,
        unnest(bin_labels) as label,
        unnest(reference_counts) as reference_count,
        unnest(counts) as row_count,
        list_sum(reference_counts) as reference_total,
        list_sum(counts) as total,
        unnest(contributions) as psi
    from _drift
    where is_whole and is_output = {{ of_output }}
)
select
    run_id, model, version, feature as {{ column | name }}, bin, label,
    reference_count, bins.row_count,
    reference_count / nullif(reference_total, 0) as reference_share,
    bins.row_count / nullif(total, 0) as share,
    psi
from bins
inner join _runs using (run_id);
{% endfor %}

create macro {{ trust }}.run_rows(run_id) as table
from query(error('Run ' || run_id || ' does not exist.'));
