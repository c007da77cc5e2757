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
